//! Pairing codes, read the way people really pass them on.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{Code, Error, Result, excerpt, relay::Ticket};

/// A code, and where to use it unless the inviter is to be found on the LAN.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invitation {
    pub code: PairingCode,
    pub address: Option<HostPort>,
    /// With one, the address is a relay's.
    pub ticket: Option<Ticket>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PairingCode {
    pub words: Words,
    pub slot: Slot,
}

/// The secret part of a code: three words of the BIP-39 English list.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Words([String; 3]);

/// The public part of a code, which says which invitation is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Slot(pub u16);

/// A host name or IP address with a port.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostPort(String);

/// Words of the list that are never issued. Spoken, each sounds like another word of the list or
/// like a number, so a listener's slip would pass the spelling check and spend a guess.
const AMBIGUOUS_ALOUD: &[&str] = &[
    "right", "write", "pair", "pear", "peace", "piece", "wear", "where", "eight", "one", "two",
    "three", "six", "seven", "ten", "twelve", "twenty", "zero", "hundred",
];

impl Words {
    /// Draws each word with `pick`, which returns a uniformly random number below its argument.
    pub fn draw(mut pick: impl FnMut(usize) -> usize) -> Self {
        let clear: Vec<_> = list().iter().filter(|word| !AMBIGUOUS_ALOUD.contains(word)).collect();
        Self(std::array::from_fn(|_| clear[pick(clear.len())].to_string()))
    }

    fn joined(&self) -> String {
        self.0.join("-")
    }
}

impl Slot {
    pub const ALL: std::ops::Range<u16> = 10..1000;
}

impl HostPort {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_name(&self) -> bool {
        self.0.parse::<std::net::SocketAddr>().is_err()
    }

    pub fn is_loopback(&self) -> bool {
        let literal = self.0.parse::<std::net::SocketAddr>();
        literal.map_or(self.0.to_lowercase().starts_with("localhost:"), |at| {
            at.ip().to_canonical().is_loopback()
        })
    }
}

fn list() -> &'static [&'static str] {
    bip39::Language::English.word_list()
}

fn known_word(word: &str) -> Result<String> {
    if list().binary_search(&word).is_ok() {
        return Ok(word.to_owned());
    }
    let word = excerpt(word);
    let nearest = list().iter().min_by_key(|known| {
        let same_start = known.bytes().zip(word.bytes()).take_while(|(a, b)| a == b).count();
        (strsim::osa_distance(known, word), std::cmp::Reverse(same_start))
    });
    Err(Error::new(
        Code::PairingFailed,
        format!("{} is not a word that codes use", word.to_uppercase()),
        format!(
            "did you mean {}? No guess was spent",
            nearest.map(|word| word.to_uppercase()).unwrap_or_default()
        ),
    ))
}

fn malformed(why: impl Into<String>) -> Error {
    Error::new(
        Code::PairingFailed,
        why,
        "an invitation is three words and a number in digits, like BLUE-TIGER-MAPLE-42, \
         and may end in @HOST:PORT",
    )
}

impl FromStr for Invitation {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let visible: String = text.chars().filter(|&c| !is_invisible(c)).collect();
        let text = deunicode::deunicode(&visible).to_ascii_lowercase();
        // People paste the whole command as often as the invitation alone.
        let text = text.rsplit_once("pairtask pair").map_or(text.as_str(), |(_, rest)| rest);
        match text.split_once('@') {
            None => Ok(Self { code: text.parse()?, address: None, ticket: None }),
            Some((code, address)) => {
                let address: String = address.split_whitespace().collect();
                let address = address.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
                let (address, ticket) = address
                    .split_once('/')
                    .map_or((address, None), |(at, ticket)| (at, Some(ticket)));
                Ok(Self {
                    code: code.parse()?,
                    address: Some(address.parse()?),
                    ticket: ticket.map(str::parse).transpose()?,
                })
            }
        }
    }
}

/// Soft hyphens, zero-width characters and direction marks, which chat apps slip into text.
pub(super) fn is_invisible(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
}

impl FromStr for PairingCode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim_matches(|c: char| !c.is_ascii_alphanumeric());
        let (words, number) =
            text.split_at(text.trim_end_matches(|c: char| c.is_ascii_digit()).len());
        let slot = number.parse().map_err(|_| malformed("the code does not end in its number"))?;
        let words: Vec<_> =
            words.split(|c: char| !c.is_ascii_alphanumeric()).filter(|w| !w.is_empty()).collect();
        let [first, second, third] = words[..] else {
            return Err(malformed(format!("a code has three words, not {}", words.len())));
        };
        let words = Words([known_word(first)?, known_word(second)?, known_word(third)?]);
        Ok(Self { words, slot: Slot(slot) })
    }
}

impl FromStr for HostPort {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_host = |host: &str| {
            host.starts_with(|c: char| c != '-')
                && host.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:[]".contains(c))
        };
        match text.rsplit_once(':') {
            Some((host, port)) if is_host(host) && port.parse::<u16>().is_ok() => {
                Ok(Self(text.to_owned()))
            }
            _ => Err(Error::new(
                Code::InvalidArgument,
                format!("`{}` is not an address", excerpt(text)),
                "write HOST:PORT, like 192.0.2.7:4567",
            )),
        }
    }
}

impl From<std::net::SocketAddr> for HostPort {
    fn from(address: std::net::SocketAddr) -> Self {
        Self(address.to_string())
    }
}

impl fmt::Display for Invitation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.code)?;
        self.address.iter().try_for_each(|address| write!(f, "@{address}"))?;
        self.ticket.iter().try_for_each(|ticket| write!(f, "/{ticket}"))
    }
}

impl fmt::Display for PairingCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.words.joined().to_uppercase(), self.slot.0)
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Keeps the words out of logs.
impl fmt::Debug for Words {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Words(..)")
    }
}

super::serde_as_text!(Invitation);
super::serde_as_text!(HostPort);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_is_read_however_it_was_pasted_or_dictated() {
        for typed in [
            "BLUE-TIGER-MAPLE-42",
            "blue tiger maple 42",
            "Blue, tiger, maple, 42.",
            "\u{201c}BLUE\u{2013}TIGER\u{2014}MAPLE\u{2011}42\u{201d}",
            "`pairtask pair BLUE-TIGER-MAPLE-42`\r\n",
            "\u{feff}BLUE-TI\u{ad}GER-\u{200b}MAPLE\u{a0}42",
            "**blue_tiger_maple42**",
            "ＢＬＵＥ－ＴＩＧＥＲ－ＭＡＰＬＥ－４２",
        ] {
            assert_eq!(typed.parse::<Invitation>().unwrap().to_string(), "BLUE-TIGER-MAPLE-42");
        }
    }

    #[test]
    fn an_address_survives_the_sentence_around_it() {
        for (typed, address) in [
            ("'BLUE-TIGER-MAPLE-42@192.0.2.7:4567'.", "192.0.2.7:4567"),
            ("<blue tiger maple 42 @ My\u{2013}Host.example:4567>", "my-host.example:4567"),
            ("BLUE-TIGER-MAPLE-42@[2001:db8::1]:4567", "[2001:db8::1]:4567"),
        ] {
            assert_eq!(typed.parse::<Invitation>().unwrap().address.unwrap().as_str(), address);
        }
    }

    #[test]
    fn a_misspelt_word_is_named_with_its_likely_spelling() {
        let error = "BLUE-TIGRE-MAPLE-42".parse::<Invitation>().unwrap_err();
        assert!(error.message.contains("TIGRE") && error.hint.contains("TIGER"), "{error:?}");
    }

    #[test]
    fn what_is_no_code_is_refused() {
        for typed in ["", "@", "42", "BLUE-TIGER-42", "blue tiger maple", "blue tiger maple 99999"]
        {
            assert!(typed.parse::<Invitation>().is_err(), "{typed}");
        }
    }
}
