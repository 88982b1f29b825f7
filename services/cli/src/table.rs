//! Text in columns.

/// Control characters are escaped: cells hold text from servers and clusters, not for a terminal.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let plain = |cell: String| {
        if cell.contains(char::is_control) { cell.escape_debug().to_string() } else { cell }
    };
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(plain)).collect();
    let widths: [usize; N] = std::array::from_fn(|n| {
        rows.iter().map(|row| row[n].chars().count()).max().unwrap_or(0).min(80)
    });
    let line = |row: &[String; N]| {
        let cells: String =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        cells.trim_end().to_owned()
    };
    Vec::from_iter(rows.iter().map(line)).join("\n")
}
