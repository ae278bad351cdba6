//! Whatever is read as an invitation or an address is written so that it reads the same again.

#![no_main]

use std::{fmt, str::FromStr};

use libfuzzer_sys::fuzz_target;
use pairtask_fuzz::{
    identity,
    model::{
        invitation::{HostPort, Invitation},
        relay::RelayAddress,
    },
    sow,
};

fuzz_target!(init: sow("invitation", seeds()), |bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    check::<Invitation>(&text);
    check::<RelayAddress>(&text);
    check::<HostPort>(&text);
});

fn check<T: FromStr + fmt::Display + fmt::Debug + PartialEq>(text: &str) {
    if let Ok(read) = text.parse::<T>() {
        assert_eq!(read.to_string().parse().ok(), Some(read), "{text:?}");
    }
}

fn seeds() -> [String; 5] {
    let secret = format!("{}/{}", identity().key(), "0f".repeat(16));
    [
        "BLUE-TIGER-MAPLE-42".to_owned(),
        "`pairtask pair blue tiger maple 42 @ relay.example:4567/0123456789abcdef`\r\n".to_owned(),
        "\u{feff}ＢＬＵＥ\u{2013}TI\u{ad}GER\u{a0}MAPLE-999@[2001:db8::1]:4567.".to_owned(),
        format!("relay.example:4567/{secret}"),
        format!("\u{201c}[2001:db8::1]:1/\n{secret}\u{200b}\u{201d}"),
    ]
}
