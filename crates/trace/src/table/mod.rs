//! A table of times and players, as spreadsheets and dashboards export it.
//!
//! The data are the rows that have a time. A title may stand above the heading, units under it, and a total or a
//! remark below the last row. Any other row without a time is an error.

mod columns;
mod numbers;
mod rows;
mod series;
mod times;

use std::io::Read;

use columns::{SAMPLE_ROWS, check_is_no_data, clock_column, players_column, time_column};
use jiff::Timestamp;
use rows::{Row, Table};
pub use times::DateOrder;
pub(crate) use times::iso_time;

use crate::{Choices, Sample};

/// A comma is last, since it also turns up within numbers and dates.
const SEPARATORS: [u8; 4] = [b'\t', b';', b'|', b','];

/// Returns the samples, and notes on what was assumed. `head` is how the text begins.
pub(crate) fn read(
    head: &str,
    text: impl Read,
    choices: &Choices,
) -> Result<(Vec<Sample>, Vec<String>), String> {
    let table = Table::read(text, separator(head), usize::MAX)?;
    let mut data = table.rows();
    let time_column = time_column(&data)?;
    let has_time = |row: &Row| times::looks_like_one(row.cell(time_column));
    let ends = data.iter().take(SAMPLE_ROWS).chain(data.iter().rev().take(SAMPLE_ROWS));
    ends.filter(|row| !has_time(row)).try_for_each(|row| check_is_no_data(*row, time_column))?;
    let first = data.iter().position(has_time).unwrap_or_default();
    let last = data.iter().rposition(has_time).unwrap_or_default();
    let mut notes = Vec::new();
    if let Some(row) = data.get(last + 1) {
        notes
            .push(format!("line {} and those after it have no time, and are left out", row.line()));
    }
    data.truncate(last + 1);
    let above = Vec::from_iter(data.drain(..first));
    let (heading, units) = columns::heading(&above, data.first().map_or(0, |row| row.width()));
    notes.extend(units.map(|row| format!("line {} is taken for the columns' units", row.line())));
    let time_heading =
        Vec::from_iter([heading, units].iter().flatten().map(|row| row.cell(time_column)))
            .join(" ");
    data.retain(|row| heading.is_none_or(|heading| !heading.cells().eq(row.cells())));

    let clock_column = clock_column(&data, time_column);
    let is_other = |column: &usize| *column != time_column && Some(*column) != clock_column;
    let width = data.iter().map(|row| row.width()).max().unwrap_or_default();
    let mut others = Vec::from_iter((0..width).filter(is_other));
    let read_times = |cells: &mut dyn Iterator<Item = &str>,
                      notes: &mut Vec<String>|
     -> Result<Vec<Timestamp>, String> {
        let cells = Vec::from_iter(data.iter().map(|row| row.line()).zip(cells));
        times::read(&cells, &time_heading, choices.date_order, notes)
    };
    let mut times = match clock_column {
        Some(clock) => {
            let joined = Vec::from_iter(
                data.iter().map(|row| format!("{} {}", row.cell(time_column), row.cell(clock))),
            );
            read_times(&mut joined.iter().map(String::as_str), &mut notes)?
        }
        None => read_times(&mut data.iter().map(|row| row.cell(time_column)), &mut notes)?,
    };
    let mut wanted = choices.series.as_deref();
    series::keep_one(&mut data, &mut times, heading, &mut others, &mut wanted)?;
    let players_column = players_column(&data, heading, &others, wanted, &mut notes)?;
    let players =
        Vec::from_iter(data.into_iter().map(|row| (row.line(), row.cell(players_column))));
    let players = numbers::read(players, &mut notes)?;
    drop(table);
    Ok((times.into_iter().zip(players).collect(), notes))
}

/// The one that gives the most rows a time and something else.
fn separator(head: &str) -> u8 {
    let usable_rows = |separator: &u8| {
        let table = Table::read(head.as_bytes(), *separator, SAMPLE_ROWS).unwrap_or_default();
        table
            .rows()
            .iter()
            .filter(|row| row.width() > 1 && row.cells().any(times::looks_like_one))
            .count()
    };
    SEPARATORS.into_iter().rev().max_by_key(usable_rows).unwrap_or(b',')
}
