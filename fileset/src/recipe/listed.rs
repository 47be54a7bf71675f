//! Files that a table or a log lists.

use input::sheet::{self, Decimal, Sheet};
use serde::{Deserialize, Serialize};
use trial::units::Size;
use trial::{Error, Result, Understood};

use super::{LARGEST_SET, MOST_FILES, SizesAndWeights, too_large};
use crate::Url;

/// What a table may call its columns, best first.
const COUNTS: [&str; 6] = ["count", "files", "objects", "file count", "file_count", "number"];
const WEIGHTS: [&str; 6] = ["weight", "popularity", "hits", "requests", "frequency", "share"];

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

pub(crate) fn check(rows: &[Row], urls: Option<&[Url]>) -> Result<()> {
    let sum = |field: fn(&Row) -> f64| rows.iter().map(field).sum::<f64>();
    if sum(|row| row.count as f64) > MOST_FILES as f64 || sum(Row::bytes) > LARGEST_SET.0 as f64 {
        return Err(too_large());
    }
    if urls.is_some_and(|urls| urls.len() as f64 != sum(|row| row.count as f64)) {
        return Err(Error::input("the recipe does not have a URL for each file"));
    }
    let asked = sum(|row| if row.count > 0 { row.weight } else { 0.0 });
    if !asked.is_normal() || rows.iter().any(|row| row.weight < 0.0) {
        return Err(Error::input("no file would be asked for; give one a count and a weight"));
    }
    Ok(())
}

pub(super) fn files(rows: &[Row]) -> SizesAndWeights {
    let files = |row: &Row| {
        std::iter::repeat_n((row.size, row.weight / row.count as f64), row.count as usize)
    };
    rows.iter().flat_map(files).unzip()
}

/// A table of `size`, and optionally `count` and `weight`. Without weights, all files are alike.
pub(crate) fn read_table(text: &str) -> Result<(Vec<Row>, Understood)> {
    let sheet = Sheet::parse(text, &["size"])?;
    let (count, weight) = (sheet.first_of(&COUNTS), sheet.first_of(&WEIGHTS));
    let lacking =
        [(count, "count"), (weight, "weight")].into_iter().filter(|(one, _)| one.is_none());
    sheet.refuse_lookalikes(&Vec::from_iter(lacking.map(|(_, name)| name)))?;
    let used = [("size", Some("size")), ("count", count), ("weight", weight)];
    let note =
        weight.is_none().then(|| "no weights were read, so all files are equally popular".into());
    let understood = Understood::new(
        vec![sheet.layout("a table", sheet.rows.len(), &used)],
        Vec::from_iter(note),
    );
    let has_weights = weight.is_some();
    let decimal = sheet.decimal("size", "write it without a mark between thousands")?;
    let (counts, weights) = (
        sheet.amounts(count.unwrap_or("count"), 1.0)?,
        sheet.amounts(weight.unwrap_or("weight"), f64::NAN)?,
    );
    let row = |((row, count), weight): ((&sheet::Row, f64), f64)| {
        let cell = sheet.cell(row, "size");
        let size = size_in(cell, decimal).ok_or_else(|| {
            row.error(format_args!("{cell:.60?} is not a size; write it like 4096 or 1.5MiB"))
        })?;
        if count.fract() != 0.0 {
            return Err(row.error(format_args!("the count {count} is not a whole number")));
        }
        match (has_weights, weight.is_nan()) {
            (true, true) => Err(row.error("the weight is empty; fill it in")),
            _ => Ok(Row {
                size,
                count: count as u64,
                weight: if has_weights { weight } else { count },
            }),
        }
    };
    Ok((sheet.rows.iter().zip(counts).zip(weights).map(row).collect::<Result<_>>()?, understood))
}

fn size_in(cell: &str, decimal: Decimal) -> Option<u64> {
    let number = sheet::without_unit(cell);
    let (value, unit) = (decimal.read(number)?, cell[number.len()..].trim());
    // A fraction of a byte is more likely thousands, misread.
    let is_whole = !unit.is_empty() || value.fract() == 0.0;
    format!("{value}{unit}").parse::<Size>().ok().filter(|_| is_whole).map(|size| size.0)
}

/// Leaves out the files over `largest`, and their requests. Returns each row's new place.
pub(crate) fn drop_larger(
    rows: &mut Vec<Row>,
    largest: Size,
    understood: &mut Understood,
) -> Result<Vec<Option<u32>>> {
    let fits = |row: &Row| row.size <= largest.0;
    let mut numbers = 0..;
    let places = rows.iter().map(|row| if fits(row) { numbers.next() } else { None }).collect();
    let sum = |of: &dyn Fn(&Row) -> f64| {
        let over: f64 = rows.iter().filter(|row| !fits(row)).map(of).sum();
        (over, 100.0 * over / rows.iter().map(of).sum::<f64>())
    };
    let ((files, _), (_, requests)) = (sum(&|row| row.count as f64), sum(&|row| row.weight));
    let (_, bytes) = sum(&|row| row.weight * row.size as f64);
    if files > 0.0 {
        understood.left_out.add(requests / 100.0, bytes / 100.0);
        understood.notes.push(format!(
            "files over {largest} are left out: {files}, with {requests:.1}% of the requests and {bytes:.1}% of the bytes sent"
        ));
    }
    rows.retain(fits);
    if rows.is_empty() {
        return Err(Error::input(format!("every file is larger than {largest}; raise `largest`")));
    }
    Ok(places)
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
