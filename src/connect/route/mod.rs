//! The way to a server: direct, through a proxy, through a jump host, or through a proxy and then a jump host.

mod jump;
mod proxy;
mod relay;

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;
use tokio::net::{TcpListener, TcpStream};
use url::Url;

pub use proxy::proxy_url;

use super::{Connection, Deadline, Result, Secret, StoreError};
use crate::sync::lock;
use jump::Jump;

/// A host's name or address, and a port.
type Server<'a> = (&'a str, u16);

/// Stores that go the same way share one login at the jump host, and one relay.
static ROUTES: Mutex<Vec<Arc<Route>>> = Mutex::new(Vec::new());

pub struct Route {
    proxy: Option<Secret>,
    jump: Option<Jump>,
    deadline: Deadline,
    relay: Mutex<Option<Url>>,
}

impl Route {
    pub fn of(connection: &Connection) -> Arc<Self> {
        let (jump_host, mut routes) = (connection.jump_host.as_deref(), lock(&ROUTES));
        let is_same = |own: &&Arc<Self>| {
            own.proxy == connection.proxy
                && own.jump.as_ref().map(|jump| &jump.host) == jump_host
                && own.deadline.0 == connection.timeout()
        };
        routes.iter().find(is_same).cloned().unwrap_or_else(|| {
            let (proxy, jump) = (connection.proxy.clone(), jump_host.cloned().map(Jump::new));
            let route =
                Arc::new(Self { proxy, jump, deadline: Deadline(connection.timeout()), relay: Mutex::default() });
            routes.push(route.clone());
            route
        })
    }

    pub fn is_direct(&self) -> bool {
        self.proxy.is_none() && self.jump.is_none()
    }

    /// Messages call the server `name`. A proxy or a jump host looks up its address.
    ///
    /// An SSH login is a large future. Inline, it would swell those of all callers until a thread's stack overflows.
    pub fn connect<'a>(&'a self, name: &'a str, server: Server<'a>) -> BoxFuture<'a, Result<TcpStream>> {
        match &self.jump {
            Some(jump) => Box::pin(jump.tunnel(name, server, self.first_hop(&jump.name, jump.server()), self.deadline)),
            None => Box::pin(self.first_hop(name, server)),
        }
    }

    async fn first_hop(&self, name: &str, server: Server<'_>) -> Result<TcpStream> {
        let socket = async {
            match self.revealed_proxy()? {
                Some(proxy) => proxy::connect(&proxy, name, server).await,
                None => (TcpStream::connect(server).await)
                    .map_err(|error| StoreError::unavailable(format!("cannot connect to {name}: {error}"))),
            }
        };
        // Requests are short, and must not wait for each other.
        self.deadline.wait(name, socket).await?.inspect(|socket| drop(socket.set_nodelay(true)))
    }

    fn revealed_proxy(&self) -> Result<Option<Url>> {
        self.proxy.as_ref().map(|secret| proxy_url(&secret.reveal()?).map_err(StoreError::refused)).transpose()
    }

    /// For a client that opens its own socket: a port on this machine that takes one connection and leads to the server.
    pub async fn forward(&self, name: &str, server: Server<'_>) -> Result<u16> {
        let (mut far, deadline) = (self.connect(name, server).await?, self.deadline);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(no_local_port)?;
        let port = listener.local_addr().map_err(no_local_port)?.port();
        tokio::spawn(async move {
            let (mut near, _) = deadline.wait("", listener.accept()).await.ok()?.ok()?;
            drop(listener);
            near.set_nodelay(true).ok()?;
            tokio::io::copy_bidirectional(&mut near, &mut far).await.ok()
        });
        Ok(port)
    }

    /// For an HTTP client: the HTTP proxy that takes it this way. Call it within the runtime.
    pub fn http_proxy(self: &Arc<Self>) -> Result<Option<Url>> {
        let proxy = self.revealed_proxy()?;
        if self.jump.is_none() && proxy.as_ref().is_none_or(|proxy| proxy.scheme() == "http") {
            return Ok(proxy);
        }
        let mut relay = lock(&self.relay);
        if relay.is_none() {
            let route = self.clone();
            let connect = move |host: String, port| {
                let route = route.clone();
                async move { route.connect(&format!("{host}:{port}"), (&host, port)).await }
            };
            *relay = Some(relay::start(connect).map_err(no_local_port)?);
        }
        Ok(relay.clone())
    }
}

fn no_local_port(error: std::io::Error) -> StoreError {
    StoreError::unavailable(format!("cannot open a port on this machine for the proxy or jump host: {error}"))
}
