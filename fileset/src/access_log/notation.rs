//! nginx's `log_format` and Apache's `LogFormat`, read into one form.

/// Far more than a real format has. A line is read by recursion over the fields.
const MOST_PIECES: usize = 512;

#[derive(Debug, PartialEq)]
pub(super) enum Piece {
    Literal(String),
    /// A field, by its name in nginx.
    Variable(String),
    /// A time, in this form for `strftime`.
    Time(String),
}

/// Reads the format alone, or its whole directive as a configuration has it.
pub(super) fn parse(text: &str) -> Result<Vec<Piece>, &'static str> {
    let words = || shlex::split(text.trim().trim_end_matches(';')).ok_or("has a quote left open");
    let format = match text.split_whitespace().next().unwrap_or_default() {
        "log_format" => {
            words()?.into_iter().skip(2).filter(|word| !word.starts_with("escape=")).collect()
        }
        "LogFormat" => words()?.into_iter().nth(1).unwrap_or_default(),
        first if first.starts_with('\'') => words()?.concat(),
        _ if text.starts_with('"') && text.contains("\\\"") => words()?.swap_remove(0),
        _ => text.to_owned(),
    };
    let format = format.replace("\\\"", "\"").replace("\\t", "\t");
    let pieces = if format.contains('$') { of_nginx(&format) } else { of_apache(&format)? };
    if pieces.len() > MOST_PIECES { Err("has too many fields") } else { Ok(pieces) }
}

pub(super) fn of_nginx(format: &str) -> Vec<Piece> {
    let mut parts = format.split('$');
    let mut pieces = Vec::from_iter(parts.next().map(|text| Piece::Literal(text.into())));
    for part in parts {
        let ends_name = |c: char| !c.is_ascii_alphanumeric() && c != '_';
        let (name, literal) = (part.strip_prefix('{').and_then(|rest| rest.split_once('}')))
            .unwrap_or_else(|| part.split_at(part.find(ends_name).unwrap_or(part.len())));
        pieces.extend([Piece::Variable(name.into()), Piece::Literal(literal.into())]);
    }
    pieces
}

fn of_apache(mut rest: &str) -> Result<Vec<Piece>, &'static str> {
    const CUT_SHORT: &str = "has a % without its letter";
    let mut pieces = Vec::new();
    while let Some((literal, after)) = rest.split_once('%') {
        pieces.push(Piece::Literal(literal.into()));
        // These choose among internal redirects, or name the statuses for which a field is logged.
        let unmodified = |text| str::trim_start_matches(text, |c| "<>!,0123456789".contains(c));
        let (argument, after) = match unmodified(after).strip_prefix('{') {
            Some(rest) => rest.split_once('}').ok_or(CUT_SHORT)?,
            None => ("", after),
        };
        let after = unmodified(after);
        let letters = if after.starts_with('^') { 3 } else { 1 };
        let directive = after.get(..letters).ok_or(CUT_SHORT)?;
        pieces.extend(apache_field(directive, argument));
        rest = &after[letters..];
    }
    pieces.push(Piece::Literal(rest.into()));
    Ok(pieces)
}

fn apache_field(directive: &str, argument: &str) -> Vec<Piece> {
    let header = argument.to_lowercase().replace('-', "_");
    let form = argument.trim_start_matches("begin:").trim_start_matches("end:");
    let has_any = |letters: [&str; 2]| letters.iter().any(|letter| form.contains(letter));
    let name = match directive {
        "%" => return vec![Piece::Literal("%".into())],
        "t" if form.is_empty() => return of_nginx("[$time_local]"),
        "t" if has_any(["%d", "%F"]) && has_any(["%S", "%T"]) => {
            return vec![Piece::Time(form.into())];
        }
        "t" if matches!(form, "sec" | "msec" | "usec" | "%s") => "msec",
        "t" => "_",
        "r" => "request",
        "m" => "request_method",
        "U" => "uri",
        "q" => "args",
        "s" => "status",
        "b" | "B" => "body_bytes_sent",
        "O" => "bytes_sent",
        "v" | "V" => "server_name",
        "h" | "a" => "remote_addr",
        "u" => "remote_user",
        "i" => &format!("http_{header}"),
        "o" => &format!("sent_http_{header}"),
        _ if argument.is_empty() => &format!("%{directive}"),
        _ => &format!("%{{{argument}}}{directive}"),
    };
    vec![Piece::Variable(name.into())]
}
