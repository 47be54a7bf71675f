//! Getting files onto a machine with `tar` alone.

use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::atomic::Ordering;

use agent::Stop;
use agent::spec::server::{Carried, Launch};
use fileset::{Catalog, Content};
use tar::{Builder, EntryType, Header};
use trial::Result;

use super::super::link::quote;
use super::super::login::Login;

/// This file comes last, so that a set that was cut short is sent again.
const WHOLE: &str = "whole";

/// The folder is apart from an agent's set, which has a manifest that vouches for it.
pub(crate) fn folder_for(agents_folder: &Path) -> String {
    format!("{}-tar", agents_folder.display())
}

struct Bytes {
    content: Content,
    offset: u64,
    stop: Stop,
}

impl Read for Bytes {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.stop.load(Ordering::Relaxed) {
            return Err(io::Error::other("interrupted"));
        }
        self.content.fill(self.offset, buffer);
        self.offset += buffer.len() as u64;
        Ok(buffer.len())
    }
}

pub(crate) fn header(kind: EntryType, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_mode(0o644);
    header.set_mtime(1_000_000_000);
    header.set_uid(0);
    header.set_gid(0);
    header
}

/// `fill` gets `folder` as a path from the root, since there may be no `mkdir` to make it.
fn unpack(
    machine: &Login,
    folder: &str,
    stop: Stop,
    fill: impl FnOnce(&mut Builder<&mut dyn Write>, &Path) -> io::Result<()>,
) -> Result<()> {
    let write = |input: &mut dyn Write| {
        let mut archive = Builder::new(input);
        fill(&mut archive, Path::new(folder.trim_start_matches('/')))
            .and_then(|()| archive.finish())
    };
    // Without -P, BSD's tar will not go through a link, and /home is one.
    machine.link.feed("cd / && tar -xPf -", stop, write).map(drop)
}

pub(crate) fn send_file_set(
    machine: &Login,
    catalog: &Catalog,
    agents_folder: &Path,
    stop: Stop,
) -> Result<()> {
    let folder = folder_for(agents_folder);
    if machine
        .link
        .run(&format!("[ ! -f {}/{WHOLE} ] || echo coldserve {WHOLE}", quote(&folder)), stop)?
        .contains("coldserve whole")
    {
        return Ok(());
    }
    unpack(machine, &folder, stop, |archive, folder| {
        for (index, file) in catalog.files().iter().enumerate() {
            let bytes = Bytes { content: catalog.content(index), offset: 0, stop };
            archive.append_data(
                &mut header(EntryType::Regular, file.size),
                folder.join(&file.path),
                bytes.take(file.size),
            )?;
        }
        archive.append_data(&mut header(EntryType::Regular, 0), folder.join(WHOLE), io::empty())
    })
}

pub(super) fn send_home(machine: &Login, launch: &Launch, home: &str, stop: Stop) -> Result<()> {
    unpack(machine, home, stop, |archive, home| {
        let place = |path: &Path| path.strip_prefix("/").map_or(home.join(path), Into::into);
        let entry = |kind, size: usize, mode| {
            let mut header = header(kind, size as u64);
            header.set_mode(mode);
            header
        };
        archive.append_data(
            &mut entry(EntryType::Directory, 0, launch.mode_of_home()),
            home,
            io::empty(),
        )?;
        for (folder, access) in &launch.tree.folders {
            archive.append_data(
                &mut entry(EntryType::Directory, 0, access.mode),
                place(folder),
                io::empty(),
            )?;
        }
        for (path, Carried { bytes, access, .. }) in &launch.tree.files {
            let mut header = entry(EntryType::Regular, bytes.len(), access.mode);
            archive.append_data(&mut header, place(path), &bytes[..])?;
        }
        let mut links = launch.links.iter();
        links.try_for_each(|(link, to)| {
            archive.append_link(&mut header(EntryType::Symlink, 0), place(link), to)
        })
    })
}
