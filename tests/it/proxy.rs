//! A TCP proxy on loopback that breaks connections to order. It runs on threads, so it serves blocking tests too.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use regex::bytes::Regex;

use crate::servers::Folder;

pub struct Proxy {
    state: Shared,
    port: u16,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// Faults in the order they strike, each with the bytes that pass before it.
    faults: VecDeque<(usize, Fault)>,
    http_errors: VecDeque<u16>,
    /// Words in the request whose reply is to be lost.
    unanswered: Option<&'static [u8]>,
    edit: Option<Editor>,
    sockets: Vec<TcpStream>,
    passed: usize,
    connections: usize,
    down: bool,
    stopped: bool,
}

type Editor = Box<dyn FnMut(&str) -> Edit + Send>;

/// What becomes of an HTTP request.
pub enum Edit {
    /// It goes on with this first line and these headers.
    Pass(String),
    /// The proxy answers with this status, error code and message.
    Refuse(u16, &'static str, &'static str),
}

#[derive(Clone, Copy)]
enum Fault {
    Cut,
    Stall,
}

#[derive(Clone, Copy, PartialEq)]
enum Traffic {
    /// Its bytes are not counted, and its PASV replies are pointed at the proxy.
    FtpControl,
    Payload,
}

impl Proxy {
    /// A proxy before the server of `folder`, and the same folder as reached through it. FTPS cannot pass.
    pub fn before(folder: &Folder) -> (Self, Folder) {
        let address = folder.key("endpoint").unwrap_or(&folder.url);
        let upstream = url::Url::parse(address).unwrap().port().unwrap();
        let traffic = if folder.url.starts_with("ftp:") { Traffic::FtpControl } else { Traffic::Payload };
        let state = Shared::default();
        let port = state.listen(upstream, traffic, usize::MAX);
        let address = address.replacen(&format!(":{upstream}"), &format!(":{port}"), 1);
        let mut proxied = folder.clone();
        match folder.key("endpoint") {
            Some(_) => proxied = proxied.with("endpoint", address),
            None => proxied.url = address,
        }
        (Self { state, port }, proxied)
    }

    /// Closes the connection that is busy once `bytes` more have passed, in either direction. Calls queue up.
    pub fn cut_after(&self, bytes: usize) {
        self.state.lock().faults.push_back((bytes, Fault::Cut));
    }

    /// Like `cut_after`, but the connection stays open and goes silent.
    pub fn stall_after(&self, bytes: usize) {
        self.state.lock().faults.push_back((bytes, Fault::Stall));
    }

    /// Answers the next HTTP requests itself: 503 as `SlowDown`, any other status as `InternalError`.
    pub fn fail_requests(&self, status: u16, count: usize) {
        self.state.lock().http_errors.extend(vec![status; count]);
    }

    /// `edit` gets the first line and the headers of each HTTP request.
    pub fn edit_requests(&self, edit: impl FnMut(&str) -> Edit + Send + 'static) {
        self.state.lock().edit = Some(Box::new(edit));
    }

    /// The server answers the next request that has these words, and the client finds its connection closed.
    pub fn lose_reply_to(&self, words: &'static [u8]) {
        self.state.lock().unanswered = Some(words);
    }

    /// Closes every open connection, as a server does with idle ones.
    pub fn disconnect(&self) {
        self.state.lock().sockets.drain(..).for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
    }

    /// While down, every connection is closed at once.
    pub fn set_down(&self, down: bool) {
        self.state.lock().down = down;
        if down {
            self.disconnect();
        }
    }

    /// The faults that have not struck yet.
    pub fn pending(&self) -> usize {
        let state = self.state.lock();
        state.faults.len() + state.http_errors.len() + state.unanswered.iter().len()
    }

    pub fn connections(&self) -> usize {
        self.state.lock().connections
    }

    pub fn bytes_passed(&self) -> usize {
        self.state.lock().passed
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state.lock().stopped = true;
        self.set_down(true);
        // Wakes the listener, so that it sees the stop.
        drop(TcpStream::connect(("127.0.0.1", self.port)));
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    fn listen(&self, upstream: u16, traffic: Traffic, connections: usize) -> u16 {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, shared) = (listener.local_addr().unwrap().port(), self.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten().take(connections).take_while(|_| !shared.lock().stopped) {
                if !shared.lock().down {
                    drop(shared.join(client, upstream, traffic));
                }
            }
        });
        port
    }

    fn join(&self, client: TcpStream, upstream: u16, traffic: Traffic) -> io::Result<()> {
        let server = TcpStream::connect(("127.0.0.1", upstream))?;
        self.lock().connections += 1;
        for (from, to) in [(&client, &server), (&server, &client)] {
            from.set_nodelay(true)?;
            self.lock().sockets.push(from.try_clone()?);
            let (shared, from, to) = (self.clone(), from.try_clone()?, to.try_clone()?);
            thread::spawn(move || {
                if shared.relay(&from, &to, traffic).is_err() {
                    drop((from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both)));
                }
                // Only the last descriptor's close tells a blocked writer that nobody is reading.
                let ends = |socket: &TcpStream| (socket.local_addr().ok(), socket.peer_addr().ok());
                shared.lock().sockets.retain(|socket| ends(socket) != ends(&from));
            });
        }
        Ok(())
    }

    /// An error closes both sides.
    fn relay(&self, mut from: &TcpStream, mut to: &TcpStream, traffic: Traffic) -> io::Result<()> {
        let mut buffer = vec![0; 64 << 10];
        loop {
            let length = from.read(&mut buffer)?;
            let chunk = &buffer[..length];
            if chunk.is_empty() {
                return to.shutdown(Shutdown::Write);
            }
            if self.lock().unanswered.take_if(|words| chunk.windows(words.len()).any(|part| part == *words)).is_some() {
                from.shutdown(Shutdown::Both)?;
                return to.write_all(chunk);
            }
            if traffic == Traffic::FtpControl {
                let lines = chunk.split_inclusive(|byte| *byte == b'\n');
                to.write_all(&lines.flat_map(|line| self.redirect_pasv(line)).collect::<Vec<_>>())?;
            } else {
                let chunk = match self.edited(chunk) {
                    Ok(chunk) => chunk,
                    Err(reply) => return from.write_all(reply.as_bytes()).and_then(|()| swallow(from)),
                };
                let (allowed, fault) = self.count(chunk.len());
                to.write_all(&chunk[..allowed])?;
                match fault {
                    Some(Fault::Cut) => return Err(io::ErrorKind::ConnectionAborted.into()),
                    Some(Fault::Stall) => return stall(from),
                    None => {}
                }
            }
        }
    }

    /// How many of these bytes may pass, and what happens then.
    fn count(&self, length: usize) -> (usize, Option<Fault>) {
        let mut state = self.lock();
        let outcome = match state.faults.pop_front() {
            Some((left, fault)) if left < length => (left, Some(fault)),
            Some((left, fault)) => {
                state.faults.push_front((left - length, fault));
                (length, None)
            }
            None => (length, None),
        };
        state.passed += outcome.0;
        outcome
    }

    /// The bytes to pass on, or the proxy's own reply. On loopback a request's head comes in one chunk.
    fn edited(&self, chunk: &[u8]) -> Result<Vec<u8>, String> {
        let methods = ["GET /", "HEAD /", "PUT /", "POST /", "DELETE /"];
        if !methods.iter().any(|method| chunk.starts_with(method.as_bytes())) {
            return Ok(chunk.to_vec());
        }
        let state = &mut *self.lock();
        let (head, body) = chunk.split_at(memchr::memmem::find(chunk, b"\r\n\r\n").map_or(chunk.len(), |at| at + 2));
        let edit = match (state.http_errors.pop_front(), &mut state.edit) {
            (Some(503), _) => Edit::Refuse(503, "SlowDown", "Please try again."),
            (Some(status), _) => Edit::Refuse(status, "InternalError", "Please try again."),
            (None, Some(edit)) => edit(str::from_utf8(head).unwrap()),
            (None, None) => return Ok(chunk.to_vec()),
        };
        match edit {
            Edit::Pass(head) => Ok([head.as_bytes(), body].concat()),
            Edit::Refuse(status, code, message) => Err(http_error(status, code, message, chunk.starts_with(b"HEAD"))),
        }
    }

    fn redirect_pasv(&self, chunk: &[u8]) -> Vec<u8> {
        if !chunk.starts_with(b"227 ") {
            return chunk.to_vec();
        }
        let found = Regex::new(r",([0-9]+),([0-9]+)\)").unwrap().captures(chunk).unwrap();
        let number = |group: usize| str::from_utf8(&found[group]).unwrap().parse::<u16>().unwrap();
        let port = self.listen(number(1) << 8 | number(2), Traffic::Payload, 1);
        format!("227 Entering Passive Mode (127,0,0,1,{},{}).\r\n", port >> 8, port & 0xff).into_bytes()
    }
}

/// Reads until the sender gives up.
fn swallow(mut from: &TcpStream) -> io::Result<()> {
    io::copy(&mut from, &mut io::sink())?;
    Err(io::ErrorKind::ConnectionAborted.into())
}

/// Passes nothing more on, not even the end of the stream.
fn stall(from: &TcpStream) -> io::Result<()> {
    drop(swallow(from));
    Ok(())
}

fn http_error(status: u16, code: &str, message: &str, head: bool) -> String {
    let body = format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>");
    let sent = if head { "" } else { &body };
    format!("HTTP/1.1 {status} {code}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{sent}", body.len())
}
