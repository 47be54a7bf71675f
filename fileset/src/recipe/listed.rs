//! Files that a table or a log lists.

use serde::{Deserialize, Serialize};
use trial::sheet::{self, Decimal, Sheet};
use trial::units::Size;
use trial::{Error, Result};

use super::{LARGEST_SET, MOST_FILES, numbered, too_large};
use crate::File;

/// `count` files of `size` bytes, which share `weight` of the requests evenly.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "(u64, u64, f64)", into = "(u64, u64, f64)")]
pub(crate) struct Row {
    pub(crate) size: u64,
    pub(crate) count: u64,
    pub(crate) weight: f64,
}

impl From<(u64, u64, f64)> for Row {
    fn from((size, count, weight): (u64, u64, f64)) -> Self {
        Self { size, count, weight }
    }
}

impl From<Row> for (u64, u64, f64) {
    fn from(row: Row) -> Self {
        (row.size, row.count, row.weight)
    }
}

impl Row {
    fn bytes(&self) -> f64 {
        self.size as f64 * self.count as f64
    }
}

pub(super) fn check(rows: &[Row]) -> Result<()> {
    let sum = |field: fn(&Row) -> f64| rows.iter().map(field).sum::<f64>();
    if sum(|row| row.count as f64) > MOST_FILES as f64 || sum(Row::bytes) > LARGEST_SET.0 as f64 {
        return Err(too_large());
    }
    let asked = sum(|row| if row.count > 0 { row.weight } else { 0.0 });
    if !asked.is_normal() || rows.iter().any(|row| row.weight < 0.0) {
        return Err(Error::input("no file would be asked for; give one a count and a weight"));
    }
    Ok(())
}

pub(super) fn files(rows: &[Row]) -> Vec<File> {
    let files = |row: &Row| {
        std::iter::repeat_n((row.size, row.weight / row.count as f64), row.count as usize)
    };
    numbered(rows.iter().flat_map(files))
}

/// A table of `size`, and optionally `count` and `weight`. Without weights, all files are alike.
pub(crate) fn read_table(text: &str) -> Result<Vec<Row>> {
    let sheet = Sheet::parse(text, &["size"])?;
    sheet.refuse_lookalikes(&["count", "weight"])?;
    let decimal = sheet.decimal("size", "write it without a mark between thousands")?;
    let (counts, weights) = (sheet.amounts("count", 1.0)?, sheet.amounts("weight", f64::NAN)?);
    let row = |((row, count), weight): ((&sheet::Row, f64), f64)| {
        let cell = sheet.cell(row, "size");
        let size = size_in(cell, decimal).ok_or_else(|| {
            row.error(format_args!("{cell:.60?} is not a size; write it like 4096 or 1.5MiB"))
        })?;
        if count.fract() != 0.0 {
            return Err(row.error(format_args!("the count {count} is not a whole number")));
        }
        match (sheet.has("weight"), weight.is_nan()) {
            (true, true) => Err(row.error("the weight is empty; fill it in")),
            (has_weights, _) => Ok(Row {
                size,
                count: count as u64,
                weight: if has_weights { weight } else { count },
            }),
        }
    };
    sheet.rows.iter().zip(counts).zip(weights).map(row).collect()
}

fn size_in(cell: &str, usual: Decimal) -> Option<u64> {
    let number = cell.trim_end_matches(char::is_alphabetic);
    let (unit, number) = (&cell[number.len()..], number.trim());
    let value = Decimal::shown_by(number).unwrap_or(usual).read(number)?;
    // A fraction of a byte is more likely thousands, misread.
    let is_whole = !unit.is_empty() || value.fract() == 0.0;
    format!("{value}{unit}").parse::<Size>().ok().filter(|_| is_whole).map(|size| size.0)
}

/// Changes the counts until the files add up to `total`, and leaves their sizes alone.
///
/// A row left without files hands its weight to the nearest in size that has some, so requests
/// keep their mix of sizes. Returns the row that now stands for each.
pub(crate) fn scale(rows: &mut [Row], total: Size) -> Result<Vec<usize>> {
    let mut by_size: Vec<usize> = (0..rows.len()).collect();
    by_size.sort_by_key(|&index| std::cmp::Reverse(rows[index].size));
    let (mut unseen, mut room) = (rows.iter().map(Row::bytes).sum::<f64>(), total.0);
    let (overall, mut owed) = (room as f64 / unseen, 0.0);
    // The largest go first, so that the smaller ones make up for their rounding.
    for &index in by_size.iter().filter(|_| overall.is_finite()) {
        let row = &mut rows[index];
        owed += row.count as f64 * if row.size > 0 { room as f64 / unseen } else { overall };
        unseen -= row.bytes();
        let count = (owed + 0.5) as u64;
        owed -= count as f64;
        row.count = count.min(room.checked_div(row.size).unwrap_or(u64::MAX));
        room -= row.count * row.size;
    }
    let kept: Vec<usize> = by_size.into_iter().filter(|&index| rows[index].count > 0).collect();
    let mut heirs = Vec::from_iter(0..rows.len());
    for index in 0..rows.len() {
        let Row { size, count: 0, weight } = rows[index] else { continue };
        let place = kept.partition_point(|&other| rows[other].size > size);
        let neighbours = kept.iter().skip(place.saturating_sub(1)).take(2);
        let heir = neighbours.min_by_key(|&&other| rows[other].size.abs_diff(size));
        heirs[index] = *heir.ok_or_else(|| {
            Error::input(format!("no file fits in {total}; choose a larger size"))
        })?;
        rows[heirs[index]].weight += weight;
        rows[index].weight = 0.0;
    }
    Ok(heirs)
}
