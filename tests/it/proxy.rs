//! A loopback TCP forwarder: a path with no UDP, which can stall after some bytes.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    thread,
};

/// `invitation` with a forwarder in place of its address. Of what the inviter sends on the first
/// connection, only `bytes` get through. The forwarder ends with that connection.
pub fn behind_proxy(invitation: &str, bytes: u64) -> String {
    let (code, inviter) = invitation.split_once('@').unwrap();
    let (listener, inviter) = (TcpListener::bind("127.0.0.1:0").unwrap(), inviter.to_owned());
    let forwarded = format!("{code}@{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        let (joiner, inviter) =
            (listener.accept().unwrap().0, TcpStream::connect(inviter).unwrap());
        drop(listener);
        thread::scope(|scope| {
            scope.spawn(|| forward((&inviter).take(bytes), &joiner));
            forward(&joiner, &inviter);
            inviter.shutdown(Shutdown::Both).ok();
        });
    });
    forwarded
}

fn forward(mut from: impl Read, mut to: &TcpStream) {
    to.set_nodelay(true).ok();
    let mut buffer = [0; 16 << 10];
    while let Ok(count @ 1..) = from.read(&mut buffer)
        && to.write_all(&buffer[..count]).is_ok()
    {}
}
