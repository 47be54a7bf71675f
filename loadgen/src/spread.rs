//! The whole distribution of a report's latencies, in two views.

use base64::prelude::{BASE64_STANDARD, Engine};
use hdrhistogram::Histogram;
use hdrhistogram::serialization::Deserializer;

use crate::Report;

impl Report {
    fn latencies(&self) -> Option<Histogram<u64>> {
        let bytes = BASE64_STANDARD.decode(self.histograms.get("latency")?).ok()?;
        Deserializer::new().deserialize(&mut &bytes[..]).ok().filter(|all| !all.is_empty())
    }

    /// Bounds in microseconds that go 1, 2, 5, 10, each with the requests that took up to it and
    /// over the one before.
    pub fn latency_histogram(&self) -> Vec<(u64, u64)> {
        let Some(all) = self.latencies() else { return Vec::new() };
        let bounds = (0..16).flat_map(|power| [1, 2, 5].map(|step| step * 10_u64.pow(power)));
        let mut before = 0;
        let bins = bounds.map_while(|bound| {
            let up_to = all.count_between(0, bound * 1000);
            (before < all.len()).then(|| (bound, up_to - std::mem::replace(&mut before, up_to)))
        });
        bins.skip_while(|&(_, count)| count == 0).collect()
    }

    /// Quantiles that each halve the tail, with their latency in microseconds.
    pub fn latency_spectrum(&self) -> Vec<(f64, f64)> {
        let Some(all) = self.latencies() else { return Vec::new() };
        let quantiles = (0..=all.len().ilog2()).map(|halvings| 1.0 - 0.5_f64.powi(halvings as i32));
        let at = |quantile| (quantile, all.value_at_quantile(quantile) as f64 / 1e3);
        quantiles.chain([1.0]).map(at).collect()
    }
}
