//! An HTTP server whose answers a test writes, for what no real server here can be made to do.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

pub struct HttpMock {
    pub endpoint: String,
    requests: Arc<Mutex<Vec<String>>>,
}

/// `headers` are whole lines, each ending in a line break.
pub fn reply(status: u16, headers: &str, body: &str) -> String {
    let length = if headers.contains("Content-Length") { "" } else { &format!("Content-Length: {}\r\n", body.len()) };
    format!("HTTP/1.1 {status} Mock\r\nConnection: close\r\n{length}{headers}\r\n{body}")
}

impl HttpMock {
    /// `answer` gets a request's first line and headers, and its body if that is a form or JSON.
    pub fn start<Reply: AsRef<[u8]>>(mut answer: impl FnMut(&str) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { endpoint: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = mock.requests.clone();
        thread::spawn(move || {
            for mut socket in listener.incoming().flatten() {
                if let Ok(head) = read_request(&socket) {
                    requests.lock().unwrap().push(head.clone());
                    drop(socket.write_all(answer(&head).as_ref()));
                }
            }
        });
        mock
    }

    /// The requests since the last call.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

pub fn header<'a>(request: &'a str, name: &str) -> Option<&'a str> {
    request.lines().filter_map(|line| line.split_once(": ")).find(|(key, _)| *key == name).map(|(_, value)| value)
}

fn read_request(socket: &TcpStream) -> io::Result<String> {
    let (mut reader, mut head) = (BufReader::new(socket), String::new());
    while reader.read_line(&mut head)? > 2 {}
    let length = header(&head, "content-length").map_or(0, |length| length.parse().unwrap());
    let mut body = reader.take(length);
    if matches!(header(&head, "content-type"), Some("application/json" | "application/x-www-form-urlencoded")) {
        body.read_to_string(&mut head)?;
    }
    io::copy(&mut body, &mut io::sink())?;
    Ok(head)
}
