//! Opens a connection through a SOCKS5 or an HTTP proxy.

use std::io;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_socks::Error as SocksError;
use tokio_socks::tcp::Socks5Stream;
use url::Url;

use crate::connect::{Result, StoreError};

const LONGEST_HEAD: usize = 64 << 10;

/// The error does not repeat the text, which may hold a password.
pub fn proxy_url(text: &str) -> std::result::Result<Url, String> {
    let is_proxy = |url: &Url| matches!(url.scheme(), "http" | "socks5" | "socks5h") && url.has_host();
    let url = Url::parse(text.trim()).ok().filter(is_proxy);
    url.ok_or_else(|| {
        "this is not a proxy's URL; write one such as \"http://proxy:3128\" or \"socks5://proxy:1080\"".into()
    })
}

pub(super) async fn connect(proxy: &Url, name: &str, server: (&str, u16)) -> Result<TcpStream> {
    let (host, port) = (proxy.host_str().unwrap_or_default(), proxy.port_or_known_default().unwrap_or(1080));
    let failed = |why: &dyn std::fmt::Display| {
        StoreError::unavailable(format!("cannot connect to {name} through the proxy {host}:{port}: {why}"))
    };
    let refused =
        || StoreError::login_refused(format!("the proxy {host}:{port} refused the login")).advise("check `proxy`");
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let login = (!proxy.username().is_empty())
        .then(|| (decoded(proxy.username()), decoded(proxy.password().unwrap_or_default())));
    let mut socket = TcpStream::connect((host.trim_matches(['[', ']']), port)).await.map_err(|error| failed(&error))?;
    if proxy.scheme() == "http" {
        return match ask_for_tunnel(&mut socket, server, login).await.map_err(|error| failed(&error))? {
            200..300 => Ok(socket),
            401 | 407 => Err(refused()),
            status @ 400..500 => Err(StoreError::refused(failed(&format!("it answered {status}")).to_string())
                .advise("have the proxy allow CONNECT to this host and port")),
            status => Err(failed(&format!("it answered {status}"))),
        };
    }
    let stream = match &login {
        Some((user, password)) => Socks5Stream::connect_with_password_and_socket(socket, server, user, password).await,
        None => Socks5Stream::connect_with_socket(socket, server).await,
    };
    stream.map(Socks5Stream::into_inner).map_err(|error| match error {
        SocksError::NoAcceptableAuthMethods
        | SocksError::PasswordAuthFailure(_)
        | SocksError::AuthorizationRequired => refused(),
        error => failed(&error),
    })
}

/// Gives the status of the reply.
async fn ask_for_tunnel(
    socket: &mut TcpStream,
    (host, port): (&str, u16),
    login: Option<(String, String)>,
) -> io::Result<u16> {
    let target = if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
    let target = percent_encoding::utf8_percent_encode(&target, percent_encoding::CONTROLS);
    let login = login.map(|(user, password)| format!("Proxy-Authorization: {}\r\n", basic(&user, &password)));
    let request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{}\r\n", login.unwrap_or_default());
    socket.write_all(request.as_bytes()).await?;
    let status = read_head(socket).await?.split(' ').nth(1).and_then(|status| status.get(..3)?.parse().ok());
    status.ok_or_else(|| io::Error::other("its answer is not HTTP"))
}

pub(super) fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

/// Byte by byte, since what follows the head belongs to the tunnel.
pub(super) async fn read_head(socket: &mut TcpStream) -> io::Result<String> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if head.len() == LONGEST_HEAD {
            return Err(io::Error::other("its answer is too long"));
        }
        head.push(socket.read_u8().await?);
    }
    Ok(String::from_utf8_lossy(&head).into_owned())
}
