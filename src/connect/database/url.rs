//! The URL of a PostgreSQL or MySQL server.

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;

use percent_encoding::percent_decode_str;

use crate::connect::kept::Login;
use crate::connect::{Connection, Result, Route, Secret, StoreError};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Engine {
    Postgres,
    /// Or MariaDB.
    Mysql,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SslMode {
    Disable,
    /// The certificate need not name the host, where the client library allows that.
    VerifyCa,
    VerifyFull,
}

/// It displays without the user and the password, so that names the database for good.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DatabaseUrl {
    pub engine: Engine,
    /// A name, an address, or the path of a Unix socket.
    pub host: String,
    pub port: u16,
    pub database: String,
    /// The login must prove that no other party is between the two ends of TLS.
    pub needs_channel_binding: bool,
    user: Option<String>,
    password: Option<Secret>,
    ssl_mode: Option<SslMode>,
    ca_file: Option<PathBuf>,
}

impl Engine {
    pub fn of_url(url: &str) -> Option<Self> {
        match url.split_once("://")?.0.to_ascii_lowercase().as_str() {
            "postgres" | "postgresql" => Some(Self::Postgres),
            "mysql" | "mariadb" => Some(Self::Mysql),
            _ => None,
        }
    }

    fn scheme_and_port(self) -> (&'static str, u16) {
        match self {
            Self::Postgres => ("postgres", 5432),
            Self::Mysql => ("mysql", 3306),
        }
    }
}

impl DatabaseUrl {
    /// No error repeats any part of the URL, which may hold a password.
    pub fn parse(text: &str) -> std::result::Result<Self, String> {
        let engine = Engine::of_url(text).ok_or("a database's URL starts with postgres:// or mysql://")?;
        let (scheme, default_port) = engine.scheme_and_port();
        let invalid = || {
            format!(
                "the URL is not valid; write it as in {scheme}://user@host:{default_port}/database, with % escapes for \
                 any of / ? # @ in a password"
            )
        };
        // Such a character in a password ends the host early, and leaves the rest of the password in the open.
        let is_whole = |url: &url::Url| !url[url::Position::BeforePath..].contains('@') && url.fragment().is_none();
        let url = url::Url::parse(text).ok().filter(is_whole).ok_or_else(invalid)?;
        let decode = |part: &str| percent_decode_str(part).decode_utf8().map(String::from).map_err(|_| invalid());
        let mut parsed = Self {
            engine,
            host: decode(url.host_str().unwrap_or_default().trim_matches(['[', ']']))?,
            port: url.port().unwrap_or(default_port),
            database: decode(url.path().trim_matches('/'))?,
            user: Some(decode(url.username())?).filter(|user| !user.is_empty()),
            password: url.password().map(decode).transpose()?.map(Secret::Literal),
            needs_channel_binding: false,
            ssl_mode: None,
            ca_file: None,
        };
        for pair in url.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty()) {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            parsed.set(key, decode(value)?)?;
        }
        if parsed.host.is_empty() || parsed.database.is_empty() {
            return Err(invalid());
        }
        if !parsed.is_socket() {
            parsed.host.make_ascii_lowercase();
        }
        Ok(parsed)
    }

    fn set(&mut self, key: &str, value: String) -> std::result::Result<(), String> {
        match (key, value.as_str()) {
            ("host" | "socket", _) => self.host = value,
            ("user", _) => self.user = Some(value),
            ("password", _) => self.password = Some(Secret::Literal(value)),
            ("sslrootcert", "system") => self.ssl_mode = Some(SslMode::VerifyFull),
            ("sslrootcert", _) => self.ca_file = Some(value.into()),
            ("sslmode", "disable") => self.ssl_mode = Some(SslMode::Disable),
            ("sslmode", "verify-ca") => self.ssl_mode = Some(SslMode::VerifyCa),
            ("sslmode", "require" | "verify-full") => self.ssl_mode = Some(SslMode::VerifyFull),
            ("sslmode", _) => {
                return Err("TLS is either verified or off; write sslmode=verify-full or sslmode=disable".into());
            }
            ("channel_binding", "require" | "prefer") if self.engine == Engine::Postgres => {
                self.needs_channel_binding = value == "require";
            }
            _ => {
                return Err(
                    "after `?` the URL takes only sslmode, sslrootcert, host, user, password and, on PostgreSQL, \
                            channel_binding=require"
                        .into(),
                );
            }
        }
        Ok(())
    }

    /// With its user and its choice of TLS, and without its password.
    pub fn shown(&self) -> String {
        let escaped =
            |text: &str| percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC).to_string();
        let user = self.user.as_deref().map(|user| escaped(user) + "@").unwrap_or_default();
        let mode = self.ssl_mode.map(|mode| match mode {
            SslMode::Disable => "sslmode=disable".to_owned(),
            SslMode::VerifyCa => "sslmode=verify-ca".to_owned(),
            SslMode::VerifyFull => "sslmode=verify-full".to_owned(),
        });
        let file = self.ca_file.as_ref().map(|file| format!("sslrootcert={}", escaped(&file.to_string_lossy())));
        let binding = self.needs_channel_binding.then(|| "channel_binding=require".to_owned());
        let query = Vec::from_iter(mode.into_iter().chain(file).chain(binding)).join("&");
        self.to_string().replacen("://", &format!("://{user}"), 1)
            + if query.is_empty() { "" } else { "?" }
            + query.as_str()
    }

    /// Of a connection that serves only this table.
    pub(crate) fn login(&self, connection: &Connection, table: &str) -> Login {
        let (password, ca_file) = (self.password(connection).cloned(), self.ca_file(connection).cloned());
        Login::new(
            self.server(),
            format!("{} {table}", self.shown()),
            &Connection { password, ca_file, ..connection.clone() },
            &[],
        )
    }

    /// What a limit per host counts by.
    pub fn server(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    /// The port on this machine that leads to the server, if the connection has a proxy or a jump host.
    pub(super) async fn forwarded_port(&self, connection: &Connection) -> Result<Option<u16>> {
        let route = Route::of(connection);
        match (route.is_direct(), self.is_socket()) {
            (true, _) => Ok(None),
            (false, true) => {
                Err(StoreError::refused(format!("{self} is a socket, which no proxy or jump host reaches")))
            }
            (false, false) => route.forward(&self.to_string(), (&self.host, self.port)).await.map(Some),
        }
    }

    pub fn is_socket(&self) -> bool {
        self.host.starts_with('/')
    }

    pub fn user<'a>(&'a self, connection: &'a Connection) -> Result<&'a str> {
        let missing =
            || StoreError::refused(format!("{self} needs a user")).advise("put one before the host, as in user@host");
        self.user.as_deref().or(connection.user.as_deref()).ok_or_else(missing)
    }

    pub fn password<'a>(&'a self, connection: &'a Connection) -> Option<&'a Secret> {
        self.password.as_ref().or(connection.password.as_ref())
    }

    pub fn ca_file<'a>(&'a self, connection: &'a Connection) -> Option<&'a PathBuf> {
        self.ca_file.as_ref().or(connection.ca_file.as_ref())
    }

    /// Unless the URL says otherwise, only what stays on this machine goes without TLS.
    pub fn ssl_mode(&self, connection: &Connection) -> SslMode {
        let is_loopback = self.host == "localhost" || self.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let is_plain = self.is_socket() || (is_loopback && self.ca_file(connection).is_none());
        self.ssl_mode.unwrap_or(if is_plain { SslMode::Disable } else { SslMode::VerifyFull })
    }

    /// What to do about a failed TLS handshake.
    pub fn tls_refused(&self, cause: &str) -> StoreError {
        StoreError::refused(format!("{self}: no verified TLS ({cause})")).advise(
            "name the server's authority in `ca_file` or ?sslrootcert=, or add \
             ?sslmode=disable on a network that you trust",
        )
    }
}

impl fmt::Display for DatabaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scheme, default_port) = self.engine.scheme_and_port();
        let host = if self.host.contains(':') { format!("[{}]", self.host) } else { self.host.replace('/', "%2F") };
        let port = if self.port == default_port { String::new() } else { format!(":{}", self.port) };
        write!(f, "{scheme}://{host}{port}/{}", self.database)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_goes_without_tls() {
        let mode = |url| DatabaseUrl::parse(url).unwrap().ssl_mode(&Connection::default());
        for url in ["postgres://localhost/a", "mysql://[::1]/a", "postgres:///a?host=/run/postgresql"] {
            assert_eq!(mode(url), SslMode::Disable, "{url}");
        }
        for url in ["postgres://db/a", "mysql://10.0.0.1/a", "postgres://localhost/a?sslmode=require"] {
            assert_eq!(mode(url), SslMode::VerifyFull, "{url}");
        }
        assert!(DatabaseUrl::parse("postgres://db/a?sslmode=prefer").is_err());
    }

    #[test]
    fn no_part_of_a_password_is_shown() {
        for password in ["hunter2", "12/hunter2", "12?hunter2", "12/a#hunter2", "a@hunter2", "a:hunter2", "hunter2%ff"]
        {
            let parsed = DatabaseUrl::parse(&format!("postgresql://me:{password}@DB:5432/shop"));
            assert!(!format!("{parsed:?}").contains("hunter2"), "{parsed:?}");
            parsed.iter().for_each(|url| assert_eq!(url.to_string(), "postgres://db/shop"));
        }
    }
}
