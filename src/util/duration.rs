//! Durations as Kubernetes writes them.

use std::time::Duration;

/// Far beyond any use, and safe to add to any instant.
const MAX: Duration = Duration::from_secs(365 * 24 * 3600);
/// What kubectl makes of a negative timeout.
const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Error {
    #[error("{0:?} is not a duration; write it like 500ms, 30s, 1m30s or 2h")]
    Malformed(String),
    #[error("the duration {0} has no unit; write it like {0}s, {0}ms or {0}m")]
    NoUnit(String),
    #[error("the duration {0} is over a year; choose a shorter one")]
    TooLong(String),
    #[error("must be at least {}; leave it out for the default", show(*.0))]
    Below(Duration),
}

/// Parses `500ms`, `1m30s` or `1.5h`. Only zero may go without a unit.
pub(crate) fn parse(text: &str) -> Result<Duration, Error> {
    match parse_timeout(text)? {
        duration if text.starts_with('-') && !duration.is_zero() => Err(Error::Malformed(text.into())),
        duration if duration > MAX => Err(Error::TooLong(text.into())),
        duration => Ok(duration),
    }
}

/// As `parse`, but like kubectl's `--timeout` it may be negative or very long.
pub(crate) fn parse_timeout(text: &str) -> Result<Duration, Error> {
    // Beside Go's forms, `1min` and `1h 30m`.
    let go: String = text
        .replace("mins", "min")
        .replace("min", "m")
        .split_inclusive(char::is_alphabetic)
        .map(str::trim_start)
        .collect();
    // Unlike Go, kube takes an empty text, a second sign, and a last zero with no unit.
    let is_whole = (go.ends_with(char::is_alphabetic) || go.trim_start_matches(['+', '-']) == "0")
        && go.matches(['+', '-']).count() <= 1;
    match go.parse::<kube::core::Duration>() {
        Ok(parsed) if is_whole && parsed.is_negative() && !Duration::from(parsed).is_zero() => Ok(WEEK),
        Ok(parsed) if is_whole => Ok(Duration::from(parsed).min(1000 * MAX)),
        _ if text.parse::<f64>().is_ok_and(|n| n.is_finite() && n > 0.0) => Err(Error::NoUnit(text.into())),
        _ => Err(Error::Malformed(text.into())),
    }
}

/// Writes a duration for people, to the millisecond, in a form that `parse` reads.
pub(crate) fn show(duration: Duration) -> String {
    let millis = duration.as_millis();
    let (minutes, seconds) = (millis / 60_000, (millis % 60_000) as f64 / 1000.0);
    match millis {
        0..1000 => format!("{millis}ms"),
        1000..=60_000 => format!("{}s", millis as f64 / 1000.0),
        _ if seconds == 0.0 => format!("{minutes}m"),
        _ => format!("{minutes}m{seconds}s"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_it_shows() {
        for (text, millis) in
            [("500ms", 500), ("1.5s", 1500), ("60s", 60_000), ("1m30s", 90_000), ("30m", 1_800_000)]
        {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)));
            assert_eq!(show(Duration::from_millis(millis)), text);
        }
        assert_eq!(parse("0"), Ok(Duration::ZERO));
    }

    #[test]
    fn reads_all_that_go_does() {
        for (text, millis) in [
            (".5s", 500),
            ("5.s", 5000),
            ("1.5h30m", 7_200_000),
            ("1s1m1s", 62_000),
            ("+.3s", 300),
            ("1000\u{B5}s1000\u{3BC}s1000us", 3),
            ("-0", 0),
            ("1m 30s", 90_000),
            ("1min", 60_000),
            ("2mins", 120_000),
            ("0.3s", 300),
            ("1.1h", 3_960_000),
        ] {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        assert_eq!(["-1s", "-.5s", "16800h"].map(parse_timeout), [Ok(WEEK), Ok(WEEK), Ok(100 * WEEK)]);
    }

    #[test]
    fn says_what_is_wrong() {
        for (text, cause) in [
            ("30", "no unit"),
            ("0.5", "no unit"),
            ("-1s", "not a duration"),
            ("", "not a duration"),
            ("1s0", "not a duration"),
            ("++1s", "not a duration"),
            (".s", "not a duration"),
            ("1d", "not a duration"),
            ("1 5s", "not a duration"),
            ("99999h", "over a year"),
        ] {
            assert!(parse(text).unwrap_err().to_string().contains(cause), "{text}");
        }
    }
}
