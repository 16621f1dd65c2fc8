//! Text that comes from outside: decoding it, and showing it safely.

use std::{borrow::Cow, error::Error};

/// Keeps a long message from flooding a table or a log.
const LONGEST_QUOTE: usize = 240;

#[derive(Debug, thiserror::Error)]
#[error("line {line} is not {encoding}; save the file as UTF-8")]
pub(crate) struct NotText {
    line: usize,
    encoding: &'static str,
}

/// Decodes a file as editors and shells save it: UTF-8, or UTF-16 with a byte-order mark.
pub(crate) fn decode(bytes: &[u8]) -> Result<String, NotText> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    match text.split_once(char::REPLACEMENT_CHARACTER).filter(|_| is_malformed) {
        Some((good, _)) => Err(NotText { line: good.split('\n').count(), encoding: encoding.name() }),
        None => Ok(text.into_owned()),
    }
}

/// Spells out control characters, so that text can neither start a line nor steer a terminal.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return Cow::Borrowed(text);
    }
    let show = |c: char| if c.is_control() { c.escape_debug().to_string() } else { c.to_string() };
    Cow::Owned(text.chars().map(show).collect())
}

/// The start of a text from another program, on one line.
pub(crate) fn quote(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(LONGEST_QUOTE) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line,
    }
}

/// Two lower-case digits for each byte, as `sha256sum` prints a digest.
pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// An error and its causes on one line, leaving out those that an outer one already quotes.
pub(crate) fn causes(error: &(dyn Error + 'static)) -> String {
    let mut line = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        let cause = cause.to_string();
        if !line.contains(&cause) {
            line = format!("{line}: {cause}");
        }
    }
    line
}

/// The known word that `word` is most likely a typo for.
pub(crate) fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |word: &str| word.to_lowercase().replace(['_', '-'], "");
    // Jaro-Winkler is blind to two swapped letters in a short word.
    let likeness = |a: &str, b: &str| match strsim::damerau_levenshtein(a, b) {
        1 => strsim::jaro_winkler(a, b).max(0.9),
        _ => strsim::jaro_winkler(a, b),
    };
    known
        .into_iter()
        .map(|candidate| (likeness(&plain(word), &plain(candidate)), candidate))
        .filter(|(likeness, _)| *likeness > 0.75)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// Whether `text` is fit to name a namespace or a listener.
pub(crate) fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && is_dns_part(text)
}

/// Whether `text` may stand between the dots of a node's name.
pub(crate) fn is_dns_part(text: &str) -> bool {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    !text.is_empty() && text.chars().all(allowed) && !text.starts_with('-') && !text.ends_with('-')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_reads_the_same() {
        let marked = "\u{FEFF}a: é\n";
        let little: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in ["a: é\n".as_bytes(), marked.as_bytes(), &little, &big] {
            assert_eq!(decode(bytes).unwrap(), "a: é\n");
        }
        assert!(decode(b"a\nb: \xE9\n").unwrap_err().to_string().contains("line 2"));
        assert!(decode(b"\xFF\xFEa").unwrap_err().to_string().contains("line 1 is not UTF-16LE"));
    }

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(printable("é\n\u{1b}[0m\u{9b}"), "é\\n\\u{1b}[0m\\u{9b}");
    }
}
