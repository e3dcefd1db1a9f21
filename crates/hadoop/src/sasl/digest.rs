//! DIGEST-MD5 (RFC 2831), by which Hadoop checks a token.

use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest as _, Md5};

use super::digest_layer::DigestLayer;
use super::{Mechanism, Protection, SecurityLayer};
use crate::Error;
use crate::proto::Token;

/// Each nonce is used only once.
const NONCE_COUNT: &str = "00000001";

pub struct Digest {
    user: String,
    password: String,
    uri: String,
    client_nonce: String,
    allowed: Vec<Protection>,
    session: Option<Session>,
}

struct Session {
    key: [u8; 16],
    protection: Protection,
    server_proof: String,
}

impl Digest {
    pub fn new(token: &Token, uri: String, allowed: &[Protection]) -> Result<Self, Error> {
        let mut nonce = [0; 16];
        getrandom::fill(&mut nonce).map_err(|error| Error::security(format!("no randomness: {error}")))?;
        Ok(Self {
            user: BASE64_STANDARD.encode(&token.identifier),
            password: BASE64_STANDARD.encode(&token.password),
            uri,
            client_nonce: hex::encode(nonce),
            allowed: allowed.to_vec(),
            session: None,
        })
    }
}

impl Mechanism for Digest {
    fn respond(&mut self, challenge: &[u8]) -> Result<Vec<u8>, Error> {
        let challenge = String::from_utf8_lossy(challenge);
        let offers = |name, wanted| {
            directive(&challenge, name).is_some_and(|all| all.split(',').any(|offer| offer.trim() == wanted))
        };
        let protection = Protection::negotiate(&self.allowed, |level| offers("qop", qop_of(level)))?;
        if protection == Protection::Privacy && !offers("cipher", "3des") {
            let ciphers = directive(&challenge, "cipher").unwrap_or_default();
            return Err(Error::security(format!(
                "its `privacy` uses `{ciphers}`, and the launcher speaks only `3des`"
            )));
        }
        let nonce =
            directive(&challenge, "nonce").ok_or_else(|| Error::security("its challenge has no nonce"))?;
        let realm = directive(&challenge, "realm").unwrap_or_default();
        let Self { user, password, uri, client_nonce, .. } = &*self;
        let qop = qop_of(protection);

        let secret = md5(&[format!("{user}:{realm}:{password}").as_bytes()]);
        let key = md5(&[&secret, format!(":{nonce}:{client_nonce}").as_bytes()]);
        // Both sides prove that they know the password by the same formula. The server's method is empty.
        let proof = |method: &str| {
            let body =
                if protection == Protection::Authentication { String::new() } else { format!(":{:032}", 0) };
            let request = hex::encode(md5(&[format!("{method}:{uri}{body}").as_bytes()]));
            let all = format!("{}:{nonce}:{NONCE_COUNT}:{client_nonce}:{qop}:{request}", hex::encode(key));
            hex::encode(md5(&[all.as_bytes()]))
        };
        let cipher = if protection == Protection::Privacy { ",cipher=3des" } else { "" };
        let response = format!(
            r#"charset=utf-8,username="{user}",realm="{realm}",nonce="{nonce}",nc={NONCE_COUNT},cnonce="{client_nonce}",digest-uri="{uri}",response={},qop={qop}{cipher}"#,
            proof("AUTHENTICATE")
        );
        self.session = Some(Session { key, protection, server_proof: proof("") });
        Ok(response.into())
    }

    fn finish(self: Box<Self>, final_token: &[u8]) -> Result<Option<Box<dyn SecurityLayer>>, Error> {
        let final_token = String::from_utf8_lossy(final_token);
        let server_proof = directive(&final_token, "rspauth");
        let session = match self.session {
            Some(session) if server_proof == Some(&session.server_proof) => session,
            _ => return Err(Error::security("it does not know the token's password")),
        };
        if session.protection == Protection::Authentication {
            return Ok(None);
        }
        let is_private = session.protection == Protection::Privacy;
        Ok(Some(Box::new(DigestLayer::new(&session.key, is_private))))
    }
}

/// The RFC's name for a level, which it calls the "quality of protection".
fn qop_of(level: Protection) -> &'static str {
    match level {
        Protection::Authentication => "auth",
        Protection::Integrity => "auth-int",
        Protection::Privacy => "auth-conf",
    }
}

pub fn md5(parts: &[&[u8]]) -> [u8; 16] {
    Md5::digest(parts.concat()).into()
}

/// Finds a value in a comma-separated list of `name=value` and `name="va,lue"`.
fn directive<'a>(mut list: &'a str, wanted: &str) -> Option<&'a str> {
    loop {
        let (name, rest) = list.split_once('=')?;
        let (value, rest) = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => rest.split_once(',').unwrap_or((rest, "")),
        };
        if name.trim_matches([',', ' ']) == wanted {
            return Some(value);
        }
        list = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHALLENGE: &str =
        r#"realm="elwood.innosoft.com",nonce="OA6MG9tEQGm2hh",qop="auth",algorithm=md5-sess"#;

    /// The values are those of RFC 2831, section 4.
    fn example(allowed: Protection) -> Box<Digest> {
        Box::new(Digest {
            user: "chris".into(),
            password: "secret".into(),
            uri: "imap/elwood.innosoft.com".into(),
            client_nonce: "OA6MHXh6VqTrRk".into(),
            allowed: vec![allowed],
            session: None,
        })
    }

    #[test]
    fn both_sides_must_prove_that_they_know_the_password() {
        for (proof, is_right) in [("ea40f60335c427b5527b84dbabcdfffd", true), ("0", false)] {
            let mut digest = example(Protection::Authentication);
            let response = String::from_utf8(digest.respond(CHALLENGE.as_bytes()).unwrap()).unwrap();
            assert_eq!(directive(&response, "response"), Some("d388dad90d4bbd760a152321f2143af7"));
            assert_eq!(digest.finish(format!("rspauth={proof}").as_bytes()).is_ok(), is_right);
        }
    }

    #[test]
    fn a_weaker_protection_or_another_cipher_is_refused_by_name() {
        let refusal = |challenge: &str| {
            example(Protection::Privacy).respond(challenge.as_bytes()).unwrap_err().to_string()
        };
        assert!(
            refusal(CHALLENGE).starts_with("it wants the protection `authentication`, and ours is `privacy`")
        );
        assert!(refusal(r#"qop="auth,auth-conf",cipher="rc4,des""#).contains("`rc4,des`"));
    }
}
