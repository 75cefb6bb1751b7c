//! What each of httpd's and nginx's placeholders is called, and what its text looks like.

const WORD: &str = r"\S*";
const TEXT: &str = r"(?:[^\\]|\\.?)*?";
const NUMBER: &str = r"[0-9]+|-";
const STAMP: &str = r"[0-9]{2}/[A-Za-z]{3}/[0-9]{4}(?::[0-9]{2}){3} [+-][0-9]{4}";
const STAMP_FORMAT: &str = "%d/%b/%Y:%H:%M:%S %z";

/// The placeholder, its kind, its path and its regex. A path that ends in a dot takes the placeholder's own name.
type Entry = (&'static str, &'static str, &'static str, &'static str);

const HTTPD: &[Entry] = &[
    ("a", "ip", "connection.client.ip", WORD),
    ("{c}a", "ip", "connection.client.peerip", WORD),
    ("A", "ip", "connection.server.ip", WORD),
    ("B", "bytes", "response.body.bytes", NUMBER),
    ("b", "bytes", "response.body.bytes", NUMBER),
    ("{}C", "http.cookie", "request.cookies.", TEXT),
    ("D", "microseconds", "response.server.processing.time", NUMBER),
    ("{}e", "variable", "server.environment.", TEXT),
    ("f", "filename", "server.filename", TEXT),
    ("h", "ip", "connection.client.host", WORD),
    ("H", "protocol", "request.protocol", WORD),
    ("{}i", "http.header", "request.header.", TEXT),
    ("{referer}i", "http.uri", "request.referer", TEXT),
    ("{user-agent}i", "http.useragent", "request.user-agent", TEXT),
    ("I", "bytes", "request.bytes", NUMBER),
    ("k", "number", "connection.keepalivecount", NUMBER),
    ("l", "number", "connection.client.logname", WORD),
    ("L", "string", "request.errorlogid", WORD),
    ("m", "http.method", "request.method", WORD),
    ("{}n", "string", "server.module_note.", TEXT),
    ("{}o", "http.header", "response.header.", TEXT),
    ("O", "bytes", "response.bytes", NUMBER),
    ("p", "port", "request.server.port.canonical", NUMBER),
    ("{canonical}p", "port", "connection.server.port.canonical", NUMBER),
    ("{local}p", "port", "connection.server.port", NUMBER),
    ("{remote}p", "port", "connection.client.port", NUMBER),
    ("P", "number", "connection.server.child.processid", NUMBER),
    ("{pid}P", "number", "connection.server.child.processid", NUMBER),
    ("{tid}P", "number", "connection.server.child.threadid", NUMBER),
    ("{hextid}P", "number", "connection.server.child.hexthreadid", WORD),
    ("q", "http.querystring", "request.querystring", r"(?:\?\S*)?"),
    ("r", "http.firstline", "request.firstline", TEXT),
    ("R", "string", "request.handler", TEXT),
    ("s", "string", "request.status", WORD),
    ("S", "bytes", "total.bytes", NUMBER),
    ("t", "time.stamp", "request.receive.time", STAMP),
    ("{msec}t", "time.epoch", "request.receive.time.begin.msec", NUMBER),
    ("{usec}t", "time.epoch.usec", "request.receive.time.begin.usec", NUMBER),
    ("{msec_frac}t", "time.epoch", "request.receive.time.begin.msec_frac", NUMBER),
    ("T", "seconds", "response.server.processing.time", NUMBER),
    ("{s}T", "seconds", "response.server.processing.time", NUMBER),
    ("{ms}T", "milliseconds", "response.server.processing.time", NUMBER),
    ("{us}T", "microseconds", "response.server.processing.time", NUMBER),
    ("u", "string", "connection.client.user", TEXT),
    ("U", "uri", "request.urlpath", r"\S*?"),
    ("v", "string", "connection.server.name.canonical", WORD),
    ("V", "string", "connection.server.name", WORD),
    ("X", "http.connectstatus", "response.connection.status", WORD),
];

const NGINX: &[Entry] = &[
    ("args", "http.querystring", "request.firstline.uri.query", TEXT),
    ("body_bytes_sent", "bytes", "response.body.bytes", NUMBER),
    ("bytes_received", "bytes", "request.bytes", NUMBER),
    ("bytes_sent", "bytes", "response.bytes", NUMBER),
    ("connection", "number", "connection.serial_number", NUMBER),
    ("connection_requests", "number", "connection.requestnr", NUMBER),
    ("content_length", "http.header", "request.header.content_length", TEXT),
    ("content_type", "http.header", "request.header.content_type", TEXT),
    ("document_uri", "http.uri", "request.firstline.uri.normalized", TEXT),
    ("host", "string", "connection.server.name", WORD),
    ("hostname", "string", "connection.client.host", WORD),
    ("http_referer", "http.uri", "request.referer", TEXT),
    ("http_user_agent", "http.useragent", "request.user-agent", TEXT),
    ("https", "string", "connection.https", WORD),
    ("msec", "time.epoch_second_millis", "request.receive.time.epoch", WORD),
    ("pid", "number", "connection.server.child.processid", NUMBER),
    ("pipe", "string", "connection.nginx.pipe", "."),
    ("query_string", "http.querystring", "request.firstline.uri.query", TEXT),
    ("remote_addr", "ip", "connection.client.host", WORD),
    ("remote_port", "port", "connection.client.port", NUMBER),
    ("remote_user", "string", "connection.client.user", TEXT),
    ("request", "http.firstline", "request.firstline", TEXT),
    ("request_filename", "filename", "server.filename", TEXT),
    ("request_id", "string", "request.id", WORD),
    ("request_length", "bytes", "request.bytes", NUMBER),
    ("request_method", "http.method", "request.firstline.method", WORD),
    ("request_time", "second_millis", "response.server.processing.time", WORD),
    ("request_uri", "http.uri", "request.firstline.uri", WORD),
    ("scheme", "http.protocol", "request.firstline.uri.protocol", WORD),
    ("server_addr", "ip", "connection.server.ip", WORD),
    ("server_name", "string", "connection.server.name", WORD),
    ("server_port", "port", "connection.server.port", NUMBER),
    ("server_protocol", "http.protocol_version", "request.firstline.protocol", WORD),
    ("status", "string", "request.status.last", WORD),
    ("time_iso8601", "time.iso8601", "request.receive.time", WORD),
    ("time_local", "time.stamp", "request.receive.time", STAMP),
    ("uri", "http.uri", "request.firstline.uri.normalized", TEXT),
    ("arg_", "string", "request.firstline.uri.query.", TEXT),
    ("cookie_", "http.cookie", "request.cookies.", TEXT),
    ("http_", "http.header", "request.header.", TEXT),
    ("sent_http_", "http.header", "response.header.", TEXT),
];

pub(super) struct Field {
    pub kind: &'static str,
    /// It has a column under each of these.
    pub paths: Vec<String>,
    pub regex: &'static str,
    /// As `strptime` takes it.
    pub time_format: Option<String>,
    /// What `-` stands for.
    dash: Option<&'static str>,
}

impl Field {
    fn new((_, kind, path, regex): Entry, name: &str) -> Self {
        let path = if path.ends_with('.') { format!("{path}{name}") } else { path.to_owned() };
        let time_format = match kind {
            "time.stamp" => Some(STAMP_FORMAT.into()),
            "time.iso8601" => Some("%Y-%m-%dT%H:%M:%S%:z".into()),
            _ => None,
        };
        // Cookies are credentials, and Wrangler leaves them out too.
        let paths = if path.to_lowercase().contains("cookie") { Vec::new() } else { vec![path] };
        Self { kind, paths, regex, time_format, dash: None }
    }

    /// `%>{name}letter`, where the arrow chooses between a request and the one that it was redirected to.
    pub fn httpd(arrow: &str, name: Option<&str>, letter: &str) -> Option<Self> {
        if let Some(format) = name.filter(|name| letter == "t" && name.contains('%')) {
            let format = ["begin:", "end:"].iter().find_map(|mark| format.strip_prefix(mark)).unwrap_or(format);
            let field = Self::new(("", "time.localizedstring", "request.receive.time", TEXT), "");
            return Some(Self { time_format: Some(format.into()), ..field });
        }
        let find = |key: String| HTTPD.iter().copied().find(|entry| entry.0 == key);
        let entry = match name {
            Some(name) => {
                find(format!("{{{}}}{letter}", name.to_lowercase())).or_else(|| find(format!("{{}}{letter}")))
            }
            None => find(letter.into()),
        }?;
        let mut field = Self { dash: (letter == "b").then_some("0"), ..Self::new(entry, name.unwrap_or_default()) };
        if let Some(path) = field.paths.pop() {
            field.paths = match arrow {
                ">" => vec![path + ".last"],
                "<" => vec![path + ".original"],
                _ if entry.2.ends_with('.') || "sUTDr".contains(letter) => vec![path],
                _ => vec![path.clone(), path + ".last"],
            };
        }
        field.paths.extend((letter == "D").then(|| "server.process.time".into()));
        Some(field)
    }

    pub fn nginx(name: &str) -> Self {
        let named = NGINX.iter().find(|entry| entry.0 == name).map(|entry| Self::new(*entry, ""));
        let prefixed =
            |entry: &Entry| Some(Self::new(*entry, name.strip_prefix(entry.0).filter(|_| entry.0.ends_with('_'))?));
        named
            .or_else(|| NGINX.iter().find_map(prefixed))
            .unwrap_or_else(|| Self::new(("", "string", "nginx.", TEXT), name))
    }

    pub fn value<'a>(&self, text: &'a str) -> Option<&'a str> {
        if text == "-" { self.dash } else { Some(text) }
    }
}
