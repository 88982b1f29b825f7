//! A table of times and players, as spreadsheets and dashboards export it.
//!
//! The data are the rows that have a time. A title may stand above the heading, and a total or a
//! remark below the last row. Any other row without a time is an error.

mod numbers;
mod times;

use muster_model::Problem;
pub use times::DateOrder;
pub(crate) use times::iso_time;

use crate::{Choices, Sample, some_of};

/// A comma is last, since it also turns up within numbers and dates.
const SEPARATORS: [u8; 4] = [b'\t', b';', b'|', b','];
/// How many rows are looked at to find the layout.
const SAMPLE_ROWS: usize = 200;
const MOST_COLUMNS: usize = 1000;

struct Row {
    line: u64,
    cells: Vec<String>,
}

/// One cell of a column, and its line.
type Cell<'a> = (u64, &'a str);

impl Row {
    fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    fn has_time(&self, column: usize) -> bool {
        times::looks_like_one(self.cell(column))
    }

    /// A row with a broken time must not pass for a heading or a total.
    fn check_is_no_data(&self, time_column: usize) -> Result<(), String> {
        let time = self.cell(time_column);
        if self.cells.len() > 1 && time.starts_with(|c: char| c.is_ascii_digit()) {
            return Err(times::not_a_time((self.line, time)));
        }
        Ok(())
    }
}

/// Returns the samples, and notes on what was assumed.
pub(crate) fn read(text: &str, choices: &Choices) -> Result<(Vec<Sample>, Vec<String>), String> {
    let mut rows = rows(text, separator(text)).collect::<Result<Vec<_>, _>>()?;
    let time_column = time_column(&rows)
        .ok_or("has no column of times beside a column of players, as in: 2027-03-01 18:00,5200")?;
    let first = rows.iter().position(|row| row.has_time(time_column)).unwrap_or_default();
    let last = rows.iter().rposition(|row| row.has_time(time_column)).unwrap_or_default();
    let mut notes = Vec::new();
    if let Some(footer) = rows.get(last + 1) {
        footer.check_is_no_data(time_column)?;
        notes.push(format!(
            "line {} and those after it have no time, and are left out",
            footer.line
        ));
    }
    rows.truncate(last + 1);
    let mut data = rows.split_off(first);
    let heading = rows.pop().filter(|row| row.cells.len() > 1);
    if let Some(heading) = &heading {
        heading.check_is_no_data(time_column)?;
    }
    data.retain(|row| heading.as_ref().is_none_or(|heading| heading.cells != row.cells));

    let clock_column = clock_column(&data, time_column);
    let is_other = |column: &usize| *column != time_column && Some(*column) != clock_column;
    let width = data.iter().map(|row| row.cells.len()).max().unwrap_or_default();
    let others = Vec::from_iter((0..width).filter(is_other));
    let players_column = players_column(&data, heading.as_ref(), &others, choices)?;

    let times = Vec::from_iter(data.iter().map(|row| match clock_column {
        Some(clock) => format!("{} {}", row.cell(time_column), row.cell(clock)),
        None => row.cell(time_column).to_owned(),
    }));
    let times =
        Vec::from_iter(data.iter().zip(&times).map(|(row, time)| (row.line, time.as_str())));
    let players = Vec::from_iter(data.iter().map(|row| (row.line, row.cell(players_column))));
    let times = times::read(&times, choices.date_order)?;
    let players = numbers::read(&players, &mut notes)?;
    Ok((times.into_iter().zip(players).collect(), notes))
}

/// The rows that have something in them, without their empty last cells.
fn rows(text: &str, separator: u8) -> impl Iterator<Item = Result<Row, String>> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(separator).has_headers(false).flexible(true).comment(Some(b'#'));
    let rows = reader.from_reader(text.as_bytes()).into_records().map(|record| {
        let record = record.map_err(|error| error.to_string())?;
        let line = record.position().map_or(0, csv::Position::line);
        if record.len() > MOST_COLUMNS {
            return Err(format!("line {line} has more than {MOST_COLUMNS} columns"));
        }
        let clean = |cell: &str| cell.trim().trim_matches(['"', '\u{feff}']).to_owned();
        let mut cells = Vec::from_iter(record.iter().map(clean));
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        Ok(Row { line, cells })
    });
    rows.filter(|row| !row.as_ref().is_ok_and(|row| row.cells.is_empty()))
}

/// The one that gives the most rows a time and something else.
fn separator(text: &str) -> u8 {
    let usable_rows = |separator: &u8| {
        let rows = rows(text, *separator).take(SAMPLE_ROWS).flatten();
        rows.filter(|row| row.cells.len() > 1 && row.cells.iter().any(|c| times::looks_like_one(c)))
            .count()
    };
    SEPARATORS.into_iter().rev().max_by_key(usable_rows).unwrap_or(b',')
}

/// The first column of dates; or else of numbers, which may count seconds.
fn time_column(rows: &[Row]) -> Option<usize> {
    let sample = || rows.iter().take(SAMPLE_ROWS);
    let width = sample().map(|row| row.cells.len()).max().filter(|width| *width > 1)?;
    let has = |column: &usize, test: fn(&str) -> bool| {
        let passed = sample().filter(|row| row.cells.len() > 1 && test(row.cell(*column))).count();
        // A date in a title does not make its column one of times.
        passed >= 2 || (passed == 1 && rows.len() <= 2)
    };
    let tests = [times::is_date, times::is_since_1970, times::looks_like_one];
    tests.into_iter().find_map(|test| (0..width).find(|column| has(column, test)))
}

/// A column with the time of day, when the dates have none.
fn clock_column(data: &[Row], time_column: usize) -> Option<usize> {
    let first = data.first().filter(|first| !first.cell(time_column).contains(':'))?;
    (0..first.cells.len()).find(|column| times::is_clock(first.cell(*column)))
}

fn players_column(
    data: &[Row],
    heading: Option<&Row>,
    others: &[usize],
    choices: &Choices,
) -> Result<usize, String> {
    let name = |column: usize| match heading.map(|heading| heading.cell(column)) {
        Some("") | None => (column + 1).to_string(),
        Some(name) => name.to_owned(),
    };
    if let Some(heading) = heading
        && let Some(row) = data.iter().find(|row| row.cells.len() > heading.cells.len())
    {
        return Err(format!(
            "line {} has more cells than the heading: put quotes around a number with a comma",
            row.line
        ));
    }
    let is_numeric =
        |column: &usize| data.iter().any(|row| numbers::looks_like_one(row.cell(*column)));
    let numeric = Vec::from_iter(others.iter().copied().filter(is_numeric));
    let names = some_of(numeric.iter().map(|column| name(*column)));
    if let Some(wanted) = &choices.series {
        let found = numeric.iter().find(|column| name(**column).eq_ignore_ascii_case(wanted));
        let missing = format!("has no column {}; it has {names}", Problem::quote(wanted));
        return found.copied().ok_or(missing);
    }
    let is_of_players = |column: &usize| name(*column).to_lowercase().contains("player");
    let of_players = Vec::from_iter(numeric.iter().copied().filter(is_of_players));
    match (&numeric[..], &of_players[..]) {
        ([only], _) | (_, [only]) => Ok(*only),
        ([], _) => Err("has no column with numbers of players".into()),
        _ => Err(format!("has several columns of numbers: choose one of {names} with --series")),
    }
}
