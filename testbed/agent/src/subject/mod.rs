//! What an agent starts and watches: servers, commands and hooks, with their files and limits.

pub(crate) mod cache_model;
pub(crate) mod command_process;
pub(crate) mod confined;
pub(crate) mod fill;
pub(crate) mod home;
pub(crate) mod hook;
pub(crate) mod idle_clients;
pub(crate) mod preflight;
pub(crate) mod private_files;
pub(crate) mod sampler;
pub(crate) mod sandbox;
pub(crate) mod server_process;
pub(crate) mod supervised;
