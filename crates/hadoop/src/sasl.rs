//! Proving who we are to a Hadoop server, and protecting what follows.

mod digest;
mod digest_layer;
mod gssapi;
mod kerberos;

use launcher_model::Problem;

pub use self::digest::Digest;
pub use self::kerberos::{Kerberos, ServicePrincipal, Ticket};
use crate::{Error, HadoopConfig};

const PROTECTION_KEY: &str = "hadoop.rpc.protection";

/// One side of an exchange of challenges and responses. Its steps may block.
pub trait Mechanism: Send {
    fn respond(&mut self, challenge: &[u8]) -> Result<Vec<u8>, Error>;

    /// Checks that the server has proved itself too. Returns the layer for all later bytes, if there is one.
    fn conclude(self: Box<Self>, last_word: &[u8]) -> Result<Option<Box<dyn Layer>>, Error>;
}

pub trait Layer: Send {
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
        ["authentication", "integrity", "privacy"][self as usize]
    }

    /// In order of preference.
    pub fn allowed_by(config: &HadoopConfig) -> Result<Vec<Self>, Problem> {
        let parse = |name: &str| {
            Self::ALL.into_iter().find(|level| level.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
                Problem::new(format!(
                    "`{PROTECTION_KEY}` names the level `{name}`, which the launcher does not speak"
                ))
                .hint("it speaks `authentication`, `integrity` and `privacy`")
            })
        };
        let levels: Vec<_> = config.list(PROTECTION_KEY).into_iter().map(parse).collect::<Result<_, _>>()?;
        Ok(if levels.is_empty() { vec![Self::Authentication] } else { levels })
    }

    fn agree(allowed: &[Self], is_offered: impl Fn(Self) -> bool) -> Result<Self, Error> {
        allowed.iter().copied().find(|&level| is_offered(level)).ok_or_else(|| {
            let names = |levels: Vec<Self>| levels.into_iter().map(Self::name).collect::<Vec<_>>().join(",");
            let offered = names(Self::ALL.into_iter().filter(|&level| is_offered(level)).collect());
            let message =
                format!("it wants the protection `{offered}`, and ours is `{}`", names(allowed.to_vec()));
            Error::Security(Problem::new(message).hint(format!("set `{PROTECTION_KEY}` as on the cluster")))
        })
    }
}
