/// Picks an index in proportion to its weight, in constant time (Walker's alias method).
#[derive(Clone, Debug)]
pub struct Sampler {
    columns: Vec<Column>,
}

#[derive(Clone, Copy, Debug)]
struct Column {
    /// The column yields its own index for draws up to this, and `alias` above.
    threshold: u32,
    alias: u32,
}

impl Sampler {
    /// There must be a weight above zero, and none below.
    pub fn new(weights: &[f64]) -> Self {
        let count = weights.len() as u32;
        let mean = weights.iter().sum::<f64>() / f64::from(count);
        let mut heights: Vec<f64> = weights.iter().map(|weight| weight / mean).collect();
        let mut columns: Vec<_> =
            (0..count).map(|alias| Column { threshold: u32::MAX, alias }).collect();
        let (mut short, mut tall): (Vec<u32>, Vec<u32>) =
            (0..count).partition(|&index| heights[index as usize] < 1.0);

        while let (Some(filled), Some(&donor)) = (short.pop(), tall.last()) {
            let height = heights[filled as usize];
            let threshold = (height * f64::from(u32::MAX)) as u32;
            columns[filled as usize] = Column { threshold, alias: donor };
            heights[donor as usize] -= 1.0 - height;
            if heights[donor as usize] < 1.0 {
                short.extend(tall.pop());
            }
        }
        Self { columns }
    }

    /// Maps 64 uniform random bits to an index.
    #[inline]
    pub fn pick(&self, bits: u64) -> usize {
        let scaled = u128::from(bits) * self.columns.len() as u128;
        let index = (scaled >> 64) as usize;
        let column = self.columns[index];
        if ((scaled >> 32) as u32) < column.threshold { index } else { column.alias as usize }
    }
}
