//! FreeBSD's disks and what lies on them, from the text of `kern.geom.conftxt`.

/// A line of that text is a provider: its depth, its class, its name and more. Those that are made
/// from one follow it.
pub struct Topology<'a>(pub &'a str);

#[derive(Debug, PartialEq)]
pub struct Holder {
    pub disk: String,
    /// Whether the disk has no other partition.
    pub is_sole: bool,
}

impl Topology<'_> {
    /// The disks beneath a provider, such as `gpt/rootfs`. A mirror has several.
    pub fn holders(&self, provider: &str) -> Vec<Holder> {
        let rows: Vec<Vec<_>> =
            self.0.lines().map(|line| line.split_whitespace().take(3).collect()).collect();
        let trees = rows.chunk_by(|_, next| next.first() != Some(&"0"));
        let holder = |tree: &[Vec<&str>]| {
            let ["0", "DISK", disk] = tree[0][..] else { return None };
            let partitions = tree.iter().filter(|row| row.get(1) == Some(&"PART")).count();
            let holds = tree.iter().any(|row| row.get(2) == Some(&provider));
            holds.then(|| Holder { disk: disk.into(), is_sole: partitions <= 1 })
        };
        trees.filter_map(holder).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_or_a_whole_disk_leads_to_its_disk_on_either_release() {
        for text in [
            include_str!("../../../machines/recorded/9.3-geom.txt"),
            include_str!("../../../machines/recorded/15.1-geom.txt"),
        ] {
            let holder = |disk: &str, is_sole| vec![Holder { disk: disk.into(), is_sole }];
            assert_eq!(Topology(text).holders("gpt/rootfs"), holder("vtbd0", false));
            assert_eq!(Topology(text).holders("vtbd1"), holder("vtbd1", true));
            assert_eq!(Topology(text).holders("vtbd"), []);
        }
    }
}
