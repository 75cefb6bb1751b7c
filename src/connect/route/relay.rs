//! An HTTP proxy on this machine, for HTTP clients that can use no other kind. Only this process knows its password.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use url::Url;

use super::proxy::{basic, read_head};
use crate::connect::Result;

const LONGEST_SILENCE: Duration = Duration::from_secs(10);

/// Gives its URL, with the login. It runs as long as the runtime does.
pub(super) fn start<F>(connect: impl Fn(String, u16) -> F + Send + Sync + 'static) -> io::Result<Url>
where
    F: Future<Output = Result<TcpStream>> + Send + 'static,
{
    let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;
    let (listener, password) = (TcpListener::from_std(listener)?, uuid::Uuid::new_v4().simple().to_string());
    let url = format!("http://ingestd:{password}@{}", listener.local_addr()?).parse().map_err(io::Error::other)?;
    let shared = Arc::new((basic("ingestd", &password), connect));
    tokio::spawn(async move {
        loop {
            match (listener.accept().await, shared.clone()) {
                (Ok((near, _)), shared) => drop(tokio::spawn(async move { serve(near, &shared.0, &shared.1).await })),
                // As when the process has no descriptor left.
                (Err(_), _) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    });
    Ok(url)
}

async fn serve<F>(mut near: TcpStream, login: &str, connect: impl Fn(String, u16) -> F) -> io::Result<()>
where
    F: Future<Output = Result<TcpStream>>,
{
    let head = tokio::time::timeout(LONGEST_SILENCE, read_head(&mut near)).await??;
    let (is_tunnel, target) = (head.starts_with("CONNECT "), head.split(' ').nth(1).unwrap_or_default());
    let url = Url::parse(&if is_tunnel { format!("http://{target}") } else { target.to_owned() }).ok();
    let server =
        url.and_then(|url| Some((url.host_str()?.trim_matches(['[', ']']).into(), url.port_or_known_default()?)));
    let Some((host, port)) = server.filter(|_| head.contains(login)) else { return Ok(()) };
    let mut far = match connect(host, port).await {
        Ok(far) => far,
        Err(error) => {
            // The client would say only that its proxy has failed.
            tracing::warn!("{error}");
            return near.write_all(b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\nConnection: close\r\n\r\n").await;
        }
    };
    match is_tunnel {
        true => near.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?,
        // A server must accept a request in the form that is meant for a proxy (RFC 9112, section 3.2.2).
        false => far.write_all(head.as_bytes()).await?,
    }
    near.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut near, &mut far).await.map(drop)
}
