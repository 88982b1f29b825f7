//! Durations in Go's form (`500ms`, `1m30s`, `1.5h`), which Agones' flags and manifests use.

use std::time::Duration;

use crate::Problem;

/// Go's durations are signed 64-bit counts of nanoseconds.
const LONGEST: Duration = Duration::from_nanos(i64::MAX as u64);

pub fn parse(text: &str) -> Result<Duration, String> {
    terms(text).ok_or_else(|| {
        format!(
            "{} is not a duration of zero or more, such as 500ms, 90s or 1h30m \
             (the units are ns, us, ms, s, m and h)",
            Problem::quote(text)
        )
    })
}

/// For people: at most two units, as in `45s`, `3m12s` or `2d4h`.
pub fn brief(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let (large, small) = match seconds {
        ..60 => return format!("{seconds}s"),
        60..3600 => ((60, "m"), (1, "s")),
        3600..86_400 => ((3600, "h"), (60, "m")),
        _ => ((86_400, "d"), (3600, "h")),
    };
    match seconds % large.0 / small.0 {
        0 => format!("{}{}", seconds / large.0, large.1),
        rest => format!("{}{}{rest}{}", seconds / large.0, large.1, small.1),
    }
}

fn terms(text: &str) -> Option<Duration> {
    let mut rest = text.strip_prefix('+').unwrap_or(text);
    if rest == "0" {
        return Some(Duration::ZERO);
    }
    let numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = Duration::ZERO;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(numeric).unwrap_or(tail.len()));
        let seconds = match unit {
            "ns" => 1e-9,
            "us" | "µs" | "μs" => 1e-6,
            "ms" => 1e-3,
            "s" => 1.0,
            "m" => 60.0,
            "h" => 3600.0,
            _ => return None,
        };
        let term = Duration::try_from_secs_f64(number.parse::<f64>().ok()? * seconds).ok()?;
        total = total.checked_add(term).filter(|total| *total <= LONGEST)?;
        rest = tail;
        if rest.is_empty() {
            return Some(total);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_gos_forms() {
        let forms =
            [("0", 0), ("500ms", 500), ("1m30s", 90_000), ("1.5h30m", 7_200_000), ("+.5s", 500)];
        for (text, millis) in forms {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text}");
        }
    }

    #[test]
    fn is_brief_for_people() {
        let said =
            [0, 59, 60, 192, 3659, 187_200].map(|seconds| brief(Duration::from_secs(seconds)));
        assert_eq!(said, ["0s", "59s", "1m", "3m12s", "1h", "2d4h"]);
    }

    #[test]
    fn refuses_what_go_refuses_and_negatives() {
        for text in ["", "5", "s", "1d", "1 h", "1..2s", "-1h", "9999999999h"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
