//! Which column of a table is which.

use muster_model::Problem;

use super::{numbers, rows::Row, times};
use crate::some_of;

/// How many rows are looked at to find the layout.
pub(super) const SAMPLE_ROWS: usize = 200;

/// A row with a broken time must not pass for a title or a total.
pub(super) fn check_is_no_data(row: Row, time_column: usize) -> Result<(), String> {
    let time = row.cell(time_column);
    if row.cells().any(numbers::looks_like_one)
        && time.contains(|c: char| c.is_ascii_digit())
        && row.width() > 1
    {
        return Err(times::not_a_time((row.line(), time)));
    }
    Ok(())
}

/// The first column of dates. Failing that, numbers may count time: their heading must then say
/// so, unless they are the first of only two columns.
pub(super) fn time_column(rows: &[Row]) -> Result<usize, String> {
    let sample = Vec::from_iter(rows.iter().take(SAMPLE_ROWS).filter(|row| row.width() > 1));
    let width = sample.iter().map(|row| row.width()).max().unwrap_or(0);
    // A date in a title does not make its column one of times.
    let enough = if sample.len() > 2 { 2 } else { 1 };
    let with = |test: fn(&str) -> bool| {
        let passing = |column: &usize| sample.iter().filter(|row| test(row.cell(*column))).count();
        Vec::from_iter((0..width).filter(|column| passing(column) >= enough))
    };
    let is_broken_time = |cell: &str| cell.contains(':') && cell.starts_with(char::is_numeric);
    for test in [times::is_date, times::is_since_1970, is_broken_time] {
        if let Some(column) = with(test).first() {
            return Ok(*column);
        }
    }
    let numeric = with(times::looks_like_one);
    let has_heading = |column: &usize, test: &dyn Fn(&str) -> bool| {
        sample.iter().any(|row| test(row.cell(*column)))
    };
    let named =
        numeric.iter().find(|column| has_heading(column, &|cell| times::unit_of(cell).is_some()));
    match (named, &numeric[..]) {
        (Some(column), _) => Ok(*column),
        (None, [first, _]) if !has_heading(first, &is_of_players) => Ok(*first),
        _ => Err("has no column of times beside a column of players, as in: 2027-03-01 18:00,5200"
            .into()),
    }
}

/// Of the rows `above` the data, which are `width` wide: the heading, and any row of units under it.
pub(super) fn heading<'a>(above: &[Row<'a>], width: usize) -> (Option<Row<'a>>, Option<Row<'a>>) {
    const UNITS: [&str; 14] =
        ["", "-", "#", "%", "n", "count", "players", "users", "utc", "s", "ms", "min", "h", "d"];
    let is_unit = |cell: &str| {
        cell.starts_with(['(', '['])
            || cell.to_lowercase().contains("yyyy")
            || UNITS.contains(&&*cell.to_lowercase())
    };
    match above {
        [.., heading, units]
            if heading.width() >= width
                && (units.width() < width || units.cells().all(is_unit)) =>
        {
            (Some(*heading), Some(*units))
        }
        _ => (above.last().copied().filter(|row| row.width() > 1), None),
    }
}

pub(super) fn is_of_players(heading: &str) -> bool {
    heading.to_lowercase().contains("player")
}

/// A column with the time of day, when the dates have none.
pub(super) fn clock_column(data: &[Row], time_column: usize) -> Option<usize> {
    let first = data.first().filter(|first| !first.cell(time_column).contains(':'))?;
    (0..first.width()).find(|column| times::is_clock(first.cell(*column)))
}

pub(super) fn players_column(
    data: &[Row],
    heading: Option<Row>,
    others: &[usize],
    wanted: Option<&str>,
    notes: &mut Vec<String>,
) -> Result<usize, String> {
    let name = |column: usize| match heading.map(|heading| heading.cell(column)) {
        Some("") | None => (column + 1).to_string(),
        Some(name) => name.to_owned(),
    };
    if let Some(heading) = heading
        && let Some(row) = data.iter().find(|row| row.width() > heading.width())
    {
        return Err(format!(
            "line {} has more cells than the heading: put quotes around a number with a comma",
            row.line()
        ));
    }
    // Players that cannot be read must be refused, and not passed over for a column of ids.
    let is_numeric = |column: &usize| {
        let is_meant_as_number =
            |cell: &str| is_of_players(&name(*column)) && cell.starts_with(char::is_numeric);
        let mut cells = data.iter().map(|row| row.cell(*column));
        cells.any(|cell| numbers::is_amount(cell) || is_meant_as_number(cell))
    };
    let numeric = Vec::from_iter(others.iter().copied().filter(is_numeric));
    let names = some_of(numeric.iter().map(|column| name(*column)));
    if let Some(wanted) = wanted {
        let found = numeric.iter().find(|column| name(**column).eq_ignore_ascii_case(wanted));
        let missing = format!("has no column {}; it has {names}", Problem::quote(wanted));
        return found.copied().ok_or(missing);
    }
    let of_players =
        Vec::from_iter(numeric.iter().copied().filter(|column| is_of_players(&name(*column))));
    match (&numeric[..], &of_players[..]) {
        ([only], _) => Ok(*only),
        (_, [only]) => {
            notes.push(format!(
                "of {names}, {} is taken; --series takes another",
                Problem::quote(&name(*only))
            ));
            Ok(*only)
        }
        ([], _) => Err("has no column with numbers of players".into()),
        _ => Err(format!("has several columns of numbers: choose one of {names} with --series")),
    }
}
