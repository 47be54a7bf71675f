//! Puts files into an empty ext4 image without writing their contents.
//!
//! No program of e2fsprogs does that: space that they reserve is marked as unwritten, and a kernel
//! answers reads of it without going to the disk. So this writes the inodes and directories itself,
//! and leaves the bitmaps, the counts and the directories' indexes to e2fsck.
//! The layout is described in the kernel's Documentation/filesystems/ext4.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use fileset::Catalog;
use fs_err::File;

/// What mke2fs must be told for this module to understand its result. Without checksums, every
/// bitmap is there to read.
pub(super) const FEATURES: &str = "64bit,^metadata_csum,^uninit_bg,^inline_data";
pub(super) const BLOCK: usize = 4096;
pub(super) const INODE: usize = 256;
const DESCRIPTOR: usize = 64;
const ROOT: u32 = 2;
const LOST_AND_FOUND: u32 = 11;
const LONGEST_EXTENT: u64 = 1 << 15;
/// A node of an extent tree has a header and entries of this size. The root is in the inode.
const ENTRY: usize = 12;
const ENTRIES_IN_AN_INODE: usize = 4;
/// A directory with more links than this counts one.
const MOST_LINKS: usize = 65_000;
/// Any fixed time will do. Servers treat a file from 1970 as one without a date.
const MODIFIED: u32 = 1_700_000_000;

enum Node<'a> {
    Folder(BTreeMap<&'a str, Node<'a>>),
    Unwritten(u64),
    Written(&'a [u8]),
}

/// `manifest` is the only file that gets contents.
pub(super) fn fill(image: &Path, catalog: &Catalog, manifest: &[u8]) -> io::Result<()> {
    let mut root = BTreeMap::from([(fileset::MANIFEST, Node::Written(manifest))]);
    for file in catalog.files() {
        let (mut folder, mut names) = (&mut root, file.path.split('/').peekable());
        while let Some(name) = names.next() {
            let node = folder.entry(name).or_insert_with(|| match names.peek() {
                Some(_) => Node::Folder(BTreeMap::new()),
                None => Node::Unwritten(file.size),
            });
            let Node::Folder(inner) = node else { break };
            folder = inner;
        }
    }
    Writer::open(image)?.add(&Node::Folder(root), ROOT, ROOT)
}

struct Writer {
    image: std::fs::File,
    /// The first block of each group's table of inodes.
    tables: Vec<u64>,
    inodes_in_a_group: u32,
    next_inode: u32,
    free: VecDeque<Range<u64>>,
}

fn number(bytes: &[u8], offset: usize) -> u64 {
    bytes[offset..offset + 4].iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
}

fn put(bytes: &mut [u8], offset: usize, width: usize, value: u64) {
    bytes[offset..offset + width].copy_from_slice(&value.to_le_bytes()[..width]);
}

impl Writer {
    fn open(path: &Path) -> io::Result<Self> {
        let image = File::options().read(true).write(true).open(path)?.into_file();
        let read = |offset, length| {
            let mut bytes = vec![0; length];
            image.read_exact_at(&mut bytes, offset).map(|()| bytes)
        };
        let superblock = read(1024, 1024)?;
        let [blocks, blocks_in_a_group, inodes_in_a_group] =
            [4, 32, 40].map(|offset| number(&superblock, offset));
        let groups = blocks.div_ceil(blocks_in_a_group) as usize;
        let (mut tables, mut free) = (Vec::new(), VecDeque::<Range<u64>>::new());
        for (group, descriptor) in
            (0..).zip(read(BLOCK as u64, groups * DESCRIPTOR)?.chunks(DESCRIPTOR))
        {
            tables.push(number(descriptor, 8));
            let bitmap = read(number(descriptor, 0) * BLOCK as u64, BLOCK)?;
            let unused =
                (0..blocks_in_a_group as usize).filter(|bit| bitmap[bit / 8] >> (bit % 8) & 1 == 0);
            for block in unused.map(|bit| group * blocks_in_a_group + bit as u64) {
                match free.back_mut() {
                    Some(run) if run.end == block => run.end += 1,
                    _ => free.push_back(block..block + 1),
                }
            }
        }
        Ok(Self {
            image,
            tables,
            inodes_in_a_group: inodes_in_a_group as u32,
            next_inode: LOST_AND_FOUND + 1,
            free,
        })
    }

    /// A directory's inodes lie together, and its files' blocks follow its own, as when a tree is copied.
    fn add(&mut self, node: &Node, inode: u32, parent: u32) -> io::Result<()> {
        let folder = match node {
            Node::Unwritten(size) => return self.add_inode(inode, 0o100_644, 1, *size, &[]),
            Node::Written(bytes) => {
                return self.add_inode(inode, 0o100_644, 1, bytes.len() as u64, bytes);
            }
            Node::Folder(folder) => folder,
        };
        let first = self.next_inode;
        self.next_inode += folder.len() as u32;
        let mut entries = vec![(".", inode, true), ("..", parent, true)];
        entries.extend((inode == ROOT).then_some(("lost+found", LOST_AND_FOUND, true)));
        let own = folder.iter().zip(first..);
        entries.extend(
            own.map(|((&name, node), inode)| (name, inode, matches!(node, Node::Folder(_)))),
        );
        let links = entries.iter().filter(|(.., is_folder)| *is_folder).count();
        let (links, listing) = (if links > MOST_LINKS { 1 } else { links }, listing(&entries));
        self.add_inode(inode, 0o040_755, links as u64, listing.len() as u64, &listing)?;
        folder.values().zip(first..).try_for_each(|(node, own)| self.add(node, own, inode))
    }

    /// The file begins with `bytes`.
    fn add_inode(
        &mut self,
        number: u32,
        mode: u64,
        links: u64,
        size: u64,
        bytes: &[u8],
    ) -> io::Result<()> {
        let (data_blocks, mut entries, mut done) = (size.div_ceil(BLOCK as u64), Vec::new(), 0);
        while done < data_blocks {
            let Range { start, end } = self.take(data_blocks - done)?;
            let part = bytes.get(done as usize * BLOCK..).unwrap_or_default();
            let part = &part[..part.len().min((end - start) as usize * BLOCK)];
            self.image.write_all_at(part, start * BLOCK as u64)?;
            let mut extent = [0; ENTRY];
            put(&mut extent, 0, 4, done);
            put(&mut extent, 4, 2, end - start);
            put(&mut extent, 8, 4, start);
            entries.push(extent);
            done += end - start;
        }
        let (mut depth, mut blocks) = (0, data_blocks);
        while entries.len() > ENTRIES_IN_AN_INODE {
            let index = |entries: &[[u8; ENTRY]]| {
                let (block, mut index) = (self.take(1)?.start, [0; ENTRY]);
                self.image.write_all_at(
                    &tree_node(entries, BLOCK / ENTRY - 1, depth),
                    block * BLOCK as u64,
                )?;
                index[..4].copy_from_slice(&entries[0][..4]);
                put(&mut index, 4, 4, block);
                Ok(index)
            };
            entries = entries.chunks(BLOCK / ENTRY - 1).map(index).collect::<io::Result<_>>()?;
            (depth, blocks) = (depth + 1, blocks + entries.len() as u64);
        }

        const HAS_EXTENTS: u64 = 0x8_0000;
        let (mut inode, sectors) = ([0; INODE], blocks * (BLOCK / 512) as u64);
        for (offset, width, value) in [
            (0, 2, mode),
            (4, 4, size),
            (8, 4, MODIFIED.into()),
            (12, 4, MODIFIED.into()),
            (16, 4, MODIFIED.into()),
            (26, 2, links),
            (28, 4, sectors),
            (32, 4, HAS_EXTENTS),
            (108, 4, size >> 32),
            (116, 2, sectors >> 32),
            // The size of the fields beyond the first 128 bytes.
            (128, 2, 32),
        ] {
            put(&mut inode, offset, width, value);
        }
        let root = tree_node(&entries, ENTRIES_IN_AN_INODE, depth);
        inode[40..40 + root.len()].copy_from_slice(&root);
        let (group, place) =
            ((number - 1) / self.inodes_in_a_group, (number - 1) % self.inodes_in_a_group);
        let table = self.tables.get(group as usize).ok_or(io::ErrorKind::StorageFull)?;
        self.image.write_all_at(&inode, table * BLOCK as u64 + u64::from(place) * INODE as u64)
    }

    /// The next free blocks, as many of `wanted` as one extent can have.
    fn take(&mut self, wanted: u64) -> io::Result<Range<u64>> {
        let run = self.free.front_mut().ok_or(io::ErrorKind::StorageFull)?;
        let taken = run.start..run.end.min(run.start + wanted.min(LONGEST_EXTENT));
        run.start = taken.end;
        if run.is_empty() {
            self.free.pop_front();
        }
        Ok(taken)
    }
}

fn tree_node(entries: &[[u8; ENTRY]], room: usize, depth: u16) -> Vec<u8> {
    const MAGIC: u16 = 0xf30a;
    let header = [MAGIC, entries.len() as u16, room as u16, depth, 0, 0].map(u16::to_le_bytes);
    [header.as_flattened(), entries.as_flattened()].concat()
}

/// A directory's blocks. The last entry of each reaches to its end.
fn listing(entries: &[(&str, u32, bool)]) -> Vec<u8> {
    let (mut bytes, mut last) = (Vec::new(), 0);
    let close_block = |bytes: &mut Vec<u8>, last: usize| {
        let end = bytes.len().next_multiple_of(BLOCK);
        bytes.resize(end, 0);
        put(bytes, last + 4, 2, (end - last) as u64);
    };
    for &(name, inode, is_folder) in entries {
        let length = (8 + name.len()).next_multiple_of(4);
        if bytes.len() % BLOCK + length > BLOCK {
            close_block(&mut bytes, last);
        }
        last = bytes.len();
        bytes.extend(inode.to_le_bytes());
        bytes.extend((length as u16).to_le_bytes());
        bytes.extend([name.len() as u8, if is_folder { 2 } else { 1 }]);
        bytes.extend(name.as_bytes());
        bytes.resize(last + length, 0);
    }
    close_block(&mut bytes, last);
    bytes
}
