//! The template of a URL's path and query.
//!
//! Values are encoded after the render, by where minijinja says each piece of the output came from.
//! So no filter or block can get a value past the encoding, and none is encoded twice.

use minijinja::{Environment, Error, ErrorKind, OutputSpan, OutputSpanKind, Value, value::ValueKind};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use tokio_util::sync::CancellationToken;

use super::{Source, Template, explain, printing, variables::sample};
use crate::model::Notification;

/// All but the unreserved characters of RFC 3986.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// Common servers refuse a longer request line.
const MAX_LENGTH: usize = 8192;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PathTemplate(Template);

impl PathTemplate {
    pub(crate) fn new(source: &str) -> Result<Self, String> {
        let source = source.trim();
        if source.is_empty() {
            return Err("is empty; write it like /pods/{{ event.pod.uid }}, or remove the key".into());
        }
        let path = Self(Template::compile(Source::new(source)?, true, false)?);
        // Text outside tags is the same for every pod, so a mistake in it is no warning.
        let first_text =
            source.split("{{").flat_map(|text| text.split("{%")).flat_map(|text| text.split("{#")).next();
        check_text(first_text.unwrap_or_default(), false)?;
        if let Ok((output, spans)) = path.pieces(&sample(), &CancellationToken::new()) {
            encode(&output, &spans)?;
        }
        Ok(path)
    }

    pub(crate) fn template(&self) -> &Template {
        &self.0
    }

    /// A path that starts with `/`, a query that starts with `?`, or both. Blocks as `Template::render` does.
    pub(in crate::listener) fn render(
        &self,
        notification: &Notification,
        abandoned: &CancellationToken,
    ) -> Result<String, String> {
        let (output, spans) = self.pieces(notification, abandoned)?;
        let mut target = encode(&output, &spans)?;
        let source = &*self.0.source.text;

        // An empty value leaves no piece, but must not pass for a slash that starts or ends the template.
        let follows_value =
            |span: &OutputSpan| source[..span.source_range().start].trim_end().ends_with("}}");
        if !target.starts_with(['/', '?']) || spans.first().is_some_and(follows_value) {
            target.insert(0, '/');
        }
        let mut texts = spans
            .iter()
            .filter(|span| span.kind() == OutputSpanKind::Raw)
            .map(|span| &output[span.output_range()]);
        let ends_in_slash = match texts.find_map(|text| text.split_once('?')) {
            Some((before_query, _)) => before_query.ends_with('/'),
            None => source.ends_with('/'),
        };
        let path = target.split('?').next().unwrap_or_default();
        let path = path.strip_suffix('/').filter(|_| ends_in_slash).unwrap_or(path);
        if path.split('/').skip(1).any(|segment| segment.is_empty() || is_dots(segment)) {
            return Err("a segment of the path is empty, `.` or `..`, which would name another resource; \
                        put fixed text in it too, or move the value to the query"
                .into());
        }
        if target.len() > MAX_LENGTH {
            return Err(format!("the path is over {MAX_LENGTH} bytes; move long values to the body"));
        }
        Ok(target)
    }

    fn pieces(
        &self,
        notification: &Notification,
        abandoned: &CancellationToken,
    ) -> Result<(String, Vec<OutputSpan>), String> {
        let rendered =
            self.0.run(notification, abandoned, |compiled, variables| compiled.render_with_spans(variables));
        rendered.map_err(|error| explain(&error, &self.0.source.text))
    }
}

pub(super) fn environment() -> Environment<'static> {
    let mut environment = printing::plain();
    environment.add_filter("urlencode", urlencode);
    environment
}

/// Joins the template's own text and its values, encoded. It stops once it is past `MAX_LENGTH`.
fn encode(output: &str, spans: &[OutputSpan]) -> Result<String, String> {
    let mut target = String::new();
    for span in spans {
        if target.len() > MAX_LENGTH {
            break;
        }
        let piece = &output[span.output_range()];
        if span.kind() == OutputSpanKind::Raw {
            check_text(piece, target.contains('?'))?;
            target += piece;
        } else {
            target.extend(utf8_percent_encode(piece, ENCODED).take(MAX_LENGTH + 1));
        }
    }
    Ok(target)
}

/// Checks a piece of the template's own text.
fn check_text(text: &str, in_query: bool) -> Result<(), String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-._~!$&'()*+,;=:@/?%[]".contains(c);
    let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    if !text.chars().all(allowed) || !text.split('%').skip(1).all(is_escape) {
        return Err(
            "the path holds a character that a URL cannot, such as a space, # or a lone %; percent-encode it"
                .into(),
        );
    }
    let path = text.split('?').next().filter(|_| !in_query).unwrap_or_default();
    if ["//", "/./", "/../"].iter().any(|step| path.contains(step)) {
        return Err(
            "the path holds //, /./ or /../; it is appended to url, so write it like /pods/name".into()
        );
    }
    Ok(())
}

/// Servers resolve `%2e%2e` as they do `..`, so encoding does not help.
fn is_dots(segment: &str) -> bool {
    matches!(&*percent_decode_str(segment).decode_utf8_lossy(), "." | "..")
}

/// Every value is encoded anyway, and twice would change it.
fn urlencode(value: Value) -> Result<Value, Error> {
    if value.kind() == ValueKind::Map {
        return Err(Error::new(
            ErrorKind::InvalidOperation,
            "a map cannot be a query; write it like ?key={{ value }}",
        ));
    }
    Ok(value)
}
