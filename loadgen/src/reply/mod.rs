mod parser;
#[cfg(test)]
mod tests;

pub(crate) use parser::{Reply, ReplyParser, encoding_named, number};
