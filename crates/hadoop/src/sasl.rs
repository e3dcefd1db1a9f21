//! SASL, which authenticates us to a Hadoop server and can sign or encrypt the traffic that follows.

mod digest;
mod digest_layer;
mod gssapi;
mod kerberos;

use launcher_model::Problem;

pub use self::digest::Digest;
pub use self::kerberos::{Kerberos, ServicePrincipal, TicketSource};
use crate::{Error, HadoopConfig};

const PROTECTION_KEY: &str = "hadoop.rpc.protection";

/// One side of an exchange of challenges and responses. Its steps may block.
pub trait Mechanism: Send {
    fn respond(&mut self, challenge: &[u8]) -> Result<Vec<u8>, Error>;

    /// Checks that the server has proved itself too. Returns the layer for all later bytes, if there is one.
    fn finish(self: Box<Self>, final_token: &[u8]) -> Result<Option<Box<dyn SecurityLayer>>, Error>;
}

/// Signs or encrypts each message once both sides are authenticated.
pub trait SecurityLayer: Send {
    fn wrap(&mut self, plain: &[u8]) -> Result<Vec<u8>, Error>;
    fn unwrap(&mut self, wrapped: &[u8]) -> Result<Vec<u8>, Error>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    Authentication,
    Integrity,
    Privacy,
}

impl Protection {
    const ALL: [Self; 3] = [Self::Authentication, Self::Integrity, Self::Privacy];

    fn name(self) -> &'static str {
        match self {
            Self::Authentication => "authentication",
            Self::Integrity => "integrity",
            Self::Privacy => "privacy",
        }
    }

    fn parse(name: &str) -> Result<Self, Problem> {
        Self::ALL.into_iter().find(|level| level.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            Problem::new(format!(
                "`{PROTECTION_KEY}` names the level `{name}`, which the launcher does not speak"
            ))
            .hint("it speaks `authentication`, `integrity` and `privacy`")
        })
    }

    /// The levels that the configuration allows, in order of preference.
    pub fn allowed_by(config: &HadoopConfig) -> Result<Vec<Self>, Problem> {
        let levels: Vec<_> =
            config.list(PROTECTION_KEY).into_iter().map(Self::parse).collect::<Result<_, _>>()?;
        Ok(if levels.is_empty() { vec![Self::Authentication] } else { levels })
    }

    /// Picks the first of our levels that the server offers.
    fn negotiate(allowed: &[Self], is_offered: impl Fn(Self) -> bool) -> Result<Self, Error> {
        let offered: Vec<_> = Self::ALL.into_iter().filter(|&level| is_offered(level)).collect();
        if let Some(&level) = allowed.iter().find(|level| offered.contains(level)) {
            return Ok(level);
        }
        let names = |levels: &[Self]| levels.iter().map(|level| level.name()).collect::<Vec<_>>().join(",");
        let message =
            format!("it wants the protection `{}`, and ours is `{}`", names(&offered), names(allowed));
        Err(Error::Security(Problem::new(message).hint(format!("set `{PROTECTION_KEY}` as on the cluster"))))
    }
}
