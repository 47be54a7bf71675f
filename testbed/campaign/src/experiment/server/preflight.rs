//! Tries each of a user's configurations before any trial, and fits the file set to what it serves.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use agent::Call;
use agent::process::tool;
use agent::requests::TryServer;
use agent::spec::Digest;
use agent::spec::server::text::HOSTS;
use agent::spec::server::{
    Access, Carried, Kit, Observed, Outside, PathUse, Preflight, Provisions, Server, Site, Unserved,
};
use fileset::{Catalog, Url};
use loadgen::Load;
use machines::start_private_network;
use server_variants::Tls;
use tls::Identity;
use trial::{Error, Result};

use super::packing::{Packing, is_compiled};
use crate::bench::Workload;

/// Of the URLs by which a site is chosen, so many are the most popular, and so many are spread over the rest.
const SAMPLE: [usize; 2] = [16, 48];
/// Ten times what a URL takes.
const TIME_FOR_A_URL: Duration = Duration::from_millis(10);
const MOST_NAMED: usize = 10;
const SYSTEM_FOLDERS: [&str; 6] = ["/usr", "/lib", "/lib64", "/bin", "/sbin", "/nix/store"];

/// `is_needed` tells whether some target runs the server with this machine's files. For the others, a
/// preflight only shows that a log's URLs lead to files, and not to some backend.
pub(in crate::experiment) fn try_servers(workload: &mut Workload, is_needed: bool) -> Result<()> {
    let is_installed = |server: &Server| tool::locate(&server.programs()[0]).is_some();
    let has_urls = workload.catalog.recipe().urls().is_some();
    let outcome = match workload
        .servers
        .iter()
        .find(|server| server.is_configured() && !is_installed(server))
    {
        Some(lacking) => Err(format!("{} is not installed here", lacking.programs()[0])),
        None if is_needed => return try_each(workload),
        None if has_urls => try_each(workload).map_err(|error| error.to_string()),
        None => Ok(()),
    };
    if let (Err(why), true) = (outcome, has_urls) {
        workload.understood.notes.push(format!(
            "the files are numbered, so the configuration's locations do not apply to them: the log's own URLs are \
             used only once the configuration has been tried on this machine, and {why}"
        ));
        workload.change_files(|load| {
            load.fileset = load.fileset.take().map(fileset::Recipe::without_urls)
        })?;
    }
    Ok(())
}

fn try_each(workload: &mut Workload) -> Result<()> {
    let (catalog, mut servers, mut notes) =
        (workload.catalog.clone(), workload.servers.clone(), Vec::new());
    let files = files_to_try(&catalog);
    let mut is_served = vec![true; catalog.sizes().len()];
    for server in &mut servers {
        let asked = server.clone();
        let Server::Outside(Outside::Configured { name, tls, port, digest, kit, .. }) = server
        else {
            continue;
        };
        let path = kit.base.clone().unwrap_or_default().join(&*name);
        let in_the_file =
            |error: Error| Error::new(error.kind(), format!("{}: {error}", path.display()));
        let observed =
            observe(asked, *port, &workload.load, &catalog, &files).map_err(in_the_file)?;
        let left_out = observed.unserved.iter().flat_map(|group| &group.urls);
        let told = told(&observed.unserved, &catalog, &files);
        if !observed.unserved.is_empty()
            && (catalog.recipe().urls().is_none() || left_out.clone().count() == files.len())
        {
            return Err(in_the_file(Error::input(format!(
                "the configuration does not send these from the file set:{told}\n{}",
                observed.clues.trim_end()
            ))));
        }
        left_out.for_each(|&place| is_served[files[place]] = false);
        notes.extend(site_note(name, &observed.site));
        notes.extend((!told.is_empty()).then(|| {
            format!("{name} does not send these from the file set, so they are left out:{told}")
        }));
        if observed.site.is_tls && tls.is_off() {
            *tls = Tls::User;
        }
        kit.preflight = Some(pack(observed, kit, digest).map_err(in_the_file)?.into());
    }
    workload.servers = servers;
    workload.understood.notes.extend(notes);
    let share_left_out = |amount: &dyn Fn(usize) -> f64| {
        let all = 0..is_served.len();
        all.clone().filter(|&file| !is_served[file]).map(amount).sum::<f64>()
            / all.map(amount).sum::<f64>().max(f64::MIN_POSITIVE)
    };
    let requests = |file: usize| catalog.weights()[file];
    let bytes = |file: usize| requests(file) * catalog.sizes()[file] as f64;
    workload.understood.left_out.add(share_left_out(&requests), share_left_out(&bytes));
    match is_served.contains(&false) {
        true => workload.keep_files(&is_served),
        false => Ok(()),
    }
}

/// All of a log's files. Numbered files are all alike, so the first of each folder stands for it.
fn files_to_try(catalog: &Catalog) -> Vec<usize> {
    let mut files = Vec::from_iter(0..catalog.sizes().len());
    if catalog.recipe().urls().is_none() {
        files.dedup_by_key(|file| Path::new(&catalog.path(*file)).parent().map(Path::to_owned));
    }
    files
}

fn observe(
    server: Server,
    port: Option<u16>,
    load: &Load,
    catalog: &Catalog,
    files: &[usize],
) -> Result<Observed> {
    let mut sample = Vec::from_iter(0..files.len());
    sample.sort_by(|&a, &b| catalog.weights()[files[b]].total_cmp(&catalog.weights()[files[a]]));
    let rest = sample.split_off(SAMPLE[0].min(files.len()));
    sample.extend(rest.iter().step_by(rest.len() / SAMPLE[1] + 1));
    let identity =
        (!server.tls().is_off()).then(|| Identity::make(&["localhost".into()])).transpose()?;
    let provisions =
        Provisions { identity, room_to_write: server.writes().into(), changes_files: false };
    let urls: Vec<Url> = files.iter().map(|&file| catalog.url(file)).collect();
    let mut headers_and_protocol = Load::new(&load.url);
    (headers_and_protocol.headers, headers_and_protocol.http2) = (load.headers.clone(), load.http2);
    let longest = TIME_FOR_A_URL * urls.len() as u32;
    let request = TryServer {
        server,
        provisions,
        load: headers_and_protocol.into(),
        urls,
        sample,
        port,
        has_logs_urls: catalog.recipe().urls().is_some(),
        changes_files: load.changes_files(),
    };
    start_private_network(&agent::NEVER)?.call_watching(request, longest, None)
}

fn site_note(name: &str, Site { listener, is_tls, host, .. }: &Site) -> Option<String> {
    let host = host.as_ref().map_or(String::new(), |host| format!(", as {host}"));
    Some(format!(
        "{name} takes the load on port {}{}{host}",
        (*listener)?.port(),
        if *is_tls { ", with TLS" } else { "" }
    ))
}

/// A line for each of the largest groups.
fn told(unserved: &[Unserved], catalog: &Catalog, files: &[usize]) -> String {
    let all_requests: f64 = catalog.weights().iter().sum();
    let line = |Unserved { prefix, outcome, urls }: &Unserved| {
        let requests: f64 = urls.iter().map(|&place| catalog.weights()[files[place]]).sum();
        let share = catalog
            .recipe()
            .urls()
            .map(|_| format!(", with {:.1}% of the requests", 100.0 * requests / all_requests));
        format!("\n  {prefix}{}: the first {outcome}", share.unwrap_or_default())
    };
    let more =
        unserved.len().checked_sub(MOST_NAMED + 1).map(|more| format!("\n  and {} more", more + 1));
    unserved.iter().take(MOST_NAMED).map(line).chain(more).collect()
}

/// Reads the files that the server used. Any configuration among them joins the `digest`.
fn pack(
    Observed { paths, hosts_file, site, .. }: Observed,
    kit: &Kit,
    digest: &mut String,
) -> Result<Preflight> {
    let mut preflight = Preflight { site, ..Preflight::default() };
    let (mut packing, mut read) = (Packing::new(Path::new("/"))?, BTreeMap::new());
    let is_systems = |path: &Path| {
        let is_public = path.metadata().is_ok_and(|file| Access::of(&file).mode & 0o004 != 0);
        let is_users = kit
            .base
            .as_ref()
            .is_some_and(|base| path.starts_with(base) && base != Path::new("/etc"));
        let is_usual = SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
            || path.parent() == Some(Path::new("/etc"));
        is_public && (is_usual && !is_users || is_compiled(path))
    };
    for (path, used) in paths {
        let access =
            path.metadata().map_or(Access::with_mode(0o777), |original| Access::of(&original));
        match used {
            PathUse::Folder => _ = packing.kit.tree.folders.insert(path, access),
            // The server's own user may be the one to make it, in a folder that the machine has for root.
            PathUse::Made => packing
                .kit
                .tree
                .folders
                .extend(path.parent().map(|parent| (parent.into(), Access::with_mode(0o777)))),
            PathUse::Log => _ = preflight.logs.insert(path),
            _ if is_systems(&path) => _ = preflight.system_files.insert(path),
            PathUse::Seen => packing.add(path, Carried { access, ..Carried::new("", 0) })?,
            PathUse::ReadLater | PathUse::ReadAtStart => {
                let file = Packing::read(&path)?;
                read.insert(path.clone(), Digest::of(&file.bytes));
                packing.add(path, file)?;
            }
        }
    }
    packing.add(HOSTS.into(), Carried::new(hosts_file, 0o644))?;
    if !read.is_empty() {
        *digest = Digest::of(&(&digest, Vec::from_iter(read.values())));
    }
    Ok(Preflight { tree: packing.kit.tree, ..preflight })
}
