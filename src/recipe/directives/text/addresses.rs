//! Directives that take e-mail addresses and URLs apart. The parts stay as written, which a URL library would not allow.

use crate::recipe::data::{Builder, Value};
use crate::recipe::definition::{Action, Definition, Slot, Use};
use crate::recipe::directives::cells::text_of;
use crate::schema::Type;
use crate::values::quoted;

/// Those that Java has.
const SCHEMES: [&str; 6] = ["http", "https", "ftp", "file", "jar", "mailto"];

pub(super) fn definitions() -> Vec<Definition> {
    let slots = || [Slot::column("column", Use::Text)];
    vec![
        Definition::new(
            "split-email",
            slots(),
            "Adds `column_account` and `column_domain`, which are null if there is no address.",
            "split-email :contact",
            |args| split_into(args.string("column"), ["account", "domain"], |text| Ok(email(text))),
        ),
        Definition::new(
            "split-url",
            slots(),
            "Adds `column_protocol`, `_authority`, `_host`, `_port` (-1 if absent), `_path`, `_filename` and `_query`.",
            "split-url :referrer",
            |args| {
                let suffixes = ["protocol", "authority", "host", "port", "path", "filename", "query"];
                split_into(args.string("column"), suffixes, |text| {
                    let refusal = || format!("{} is not a URL of {}", quoted(text.as_bytes()), SCHEMES.join(", "));
                    url(text).map(Some).ok_or_else(refusal)
                })
            },
        ),
    ]
}

type Split<const N: usize> = fn(&str) -> Result<Option<[Value<'_>; N]>, String>;

fn split_into<const N: usize>(name: String, suffixes: [&'static str; N], split: Split<N>) -> Result<Action, String> {
    Action::each(move |frame| {
        let (values, mut columns) = (frame.require(&name), suffixes.map(|_| Builder::with_capacity(frame.len())));
        for (row, value) in values.iter().enumerate() {
            match text_of(&value).and_then(|text| text.map_or(Ok(None), split)) {
                Ok(Some(parts)) => columns.iter_mut().zip(parts).for_each(|(column, part)| column.push(part)),
                Ok(None) => {}
                Err(message) => frame.bad(row, message),
            }
            columns.iter_mut().for_each(|column| column.pad_to(row + 1));
        }
        for (suffix, column) in suffixes.into_iter().zip(columns) {
            let kind = if suffix == "port" { Type::Int } else { Type::Text };
            frame.put(&format!("{name}_{suffix}"), column.finish().or_typed(kind));
        }
    })
}

fn email(text: &str) -> Option<[Value<'_>; 2]> {
    let address = match text.rsplit_once('<') {
        Some((_, rest)) => rest.rsplit_once('>')?.0,
        None => text,
    };
    address.rsplit_once('@').map(|(account, domain)| [account.into(), domain.into()])
}

fn url(text: &str) -> Option<[Value<'_>; 7]> {
    let (scheme, rest) = text.trim_matches(|letter| letter <= ' ').split_once(':')?;
    let scheme = SCHEMES.into_iter().find(|known| known.eq_ignore_ascii_case(scheme))?;
    let rest = rest.split('#').next().filter(|rest| scheme != "jar" || rest.contains("!/"))?;
    let (authority, filename) = match rest.strip_prefix("//") {
        Some(rest) => {
            let (authority, filename) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
            (Some(authority), filename)
        }
        None => (None, rest),
    };
    let (path, query) = filename.split_once('?').map_or((filename, None), |(path, query)| (path, Some(query)));
    let server = authority.and_then(|authority| authority.rsplit('@').next()).unwrap_or_default();
    let host_len =
        if server.starts_with('[') { server.find(']')? + 1 } else { server.find(':').unwrap_or(server.len()) };
    let (host, port) = server.split_at(host_len);
    let port: i32 = match port {
        "" | ":" => -1,
        _ => port.strip_prefix(':')?.parse().ok().filter(|port| *port >= -1)?,
    };
    Some([scheme.into(), authority.into(), host.into(), port.into(), path.into(), filename.into(), query.into()])
}
