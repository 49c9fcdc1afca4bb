//! One exchange of the API server with a webhook of the lab: JSON in, JSON out.

use serde_json::Value;
use std::io::{self, BufRead, BufReader, Read, Write};

pub fn answer(mut stream: impl Read + Write, reply: impl FnOnce(Value) -> Value) -> io::Result<()> {
    let mut reader = BufReader::new(&mut stream);
    let mut length = 0;
    for line in reader.by_ref().lines() {
        let line = line?.to_ascii_lowercase();
        if line.is_empty() {
            break;
        }
        if let Some(value) = line.strip_prefix("content-length:") {
            length = value.trim().parse().map_err(io::Error::other)?;
        }
    }
    let body = reply(serde_json::from_reader(reader.take(length))?).to_string();
    let headers = format!(
        "Content-Type: application/json\r\nContent-Length: {}\r\nConnection: close",
        body.len()
    );
    stream.write_all(format!("HTTP/1.1 200 OK\r\n{headers}\r\n\r\n{body}").as_bytes())?;
    stream.flush()
}
