//! SASL's GSSAPI mechanism (RFC 4752).

use std::ffi::CString;
use std::net::ToSocketAddrs;
use std::os::unix::ffi::OsStrExt;

use launcher_model::Problem;

use super::gssapi::{Credential, Name, SecurityContext};
use super::{Mechanism, Protection, SecurityLayer};
use crate::{Error, HadoopConfig, Keytab};

/// Where the user's ticket comes from. It is looked up for each connection, so a renewed one is found.
#[derive(Clone)]
pub enum TicketSource {
    /// The cache that `kinit` fills.
    UserCache,
    Keytab(Keytab),
}

impl TicketSource {
    pub fn new(keytab: Option<Keytab>) -> Self {
        match keytab {
            Some(keytab) => Self::Keytab(keytab),
            None => Self::UserCache,
        }
    }

    /// Names a cache in memory, so that a keytab's tickets stay in this process.
    pub fn cache_for(keytab: &Keytab) -> String {
        format!("MEMORY:launcher-{}", keytab.principal)
    }

    pub fn principal(&self) -> Result<String, Problem> {
        self.acquire()?.principal().map_err(|cause| self.missing(&cause))
    }

    fn acquire(&self) -> Result<Credential, Problem> {
        let credential = match self {
            Self::UserCache => Credential::acquire(None, &[]),
            Self::Keytab(keytab) => Self::acquire_from(keytab),
        };
        credential.map_err(|cause| self.missing(&cause))
    }

    fn acquire_from(keytab: &Keytab) -> Result<Credential, String> {
        // Opening the file first gives a plain error if it is missing or unreadable.
        std::fs::File::open(&keytab.file).map_err(|error| error.to_string())?;
        let c_string = |bytes: &[u8]| CString::new(bytes).map_err(|error| error.to_string());
        let file = c_string(keytab.file.as_os_str().as_bytes())?;
        let cache = c_string(Self::cache_for(keytab).as_bytes())?;
        let store = [[c"client_keytab", &file], [c"ccache", &cache]];
        Credential::acquire(Some(&Name::of_principal(&keytab.principal)?), &store)
    }

    fn missing(&self, cause: &str) -> Problem {
        match self {
            Self::Keytab(Keytab { file, principal }) => {
                Problem::new(format!("cannot log in as {principal} with {}: {cause}", file.display()))
                    .hint("`klist -k` shows a keytab's principals; KRB5_CONFIG says where the KDC is")
            }
            Self::UserCache => Problem::new(format!("the cluster needs a Kerberos ticket: {cause}"))
                .hint("run `kinit`, or set `security.kerberos.login.keytab` and `.principal`"),
        }
    }
}

/// What Hadoop's configuration says that a server's principal must be.
#[derive(Clone)]
pub struct ServicePrincipal {
    key: &'static str,
    template: Option<String>,
    pattern: Option<String>,
}

impl ServicePrincipal {
    pub fn of_resource_manager(config: &HadoopConfig) -> Self {
        Self::read(config, "yarn.resourcemanager.principal", None)
    }

    pub fn of_name_node(config: &HadoopConfig) -> Self {
        Self::read(config, "dfs.namenode.kerberos.principal", Some("*"))
    }

    fn read(config: &HadoopConfig, key: &'static str, default_pattern: Option<&str>) -> Self {
        let pattern = config.get(&format!("{key}.pattern")).or(default_pattern).map(str::to_owned);
        Self { key, template: config.get(key).map(str::to_owned), pattern }
    }

    pub fn on_host(&self, host: &str) -> Result<String, Error> {
        let template = self.template.as_ref().ok_or_else(|| {
            let problem = Problem::new(format!("Hadoop's configuration has no `{}`", self.key));
            Error::Security(problem.hint("copy it from the cluster's configuration"))
        })?;
        Ok(template.replace("_HOST", &host.to_lowercase()))
    }

    /// Checks the principal that a server on `host` claims to be, and returns it with its realm.
    fn check(&self, claimed: &str, host: &str) -> Result<String, Error> {
        let realm = self.template.as_ref().and_then(|template| Some(&template[template.find('@')?..]));
        let claimed = format!("{claimed}{}", realm.unwrap_or_default());
        if let Some(pattern) = &self.pattern
            && glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(&claimed))
        {
            return Ok(claimed);
        }
        let expected = self.on_host(host)?;
        if claimed == expected {
            return Ok(claimed);
        }
        // The configured address may be an alias of the host that the principal names.
        if let Some(name) = canonical_name(host)
            && claimed == self.on_host(&name)?
        {
            return Ok(claimed);
        }
        let problem =
            Problem::new(format!("it claims to be {claimed}, and `{}` expects {expected}", self.key));
        Err(Error::Security(problem.hint("check that key, and the server's address")))
    }
}

fn canonical_name(host: &str) -> Option<String> {
    let address = (host, 0).to_socket_addrs().ok()?.next()?;
    dns_lookup::lookup_addr(&address.ip()).ok()
}

pub struct Kerberos {
    credential: Credential,
    server: Name,
    context: SecurityContext,
    allowed: Vec<Protection>,
    is_authenticated: bool,
    agreed: Option<Protection>,
}

impl Kerberos {
    /// This may block on the KDC or on DNS.
    pub fn new(
        ticket: &TicketSource,
        expected: &ServicePrincipal,
        claimed: &str,
        host: &str,
        allowed: &[Protection],
    ) -> Result<Self, Error> {
        Ok(Self {
            credential: ticket.acquire().map_err(Error::Security)?,
            server: Name::of_principal(&expected.check(claimed, host)?).map_err(failed)?,
            context: SecurityContext::new(),
            allowed: allowed.to_vec(),
            is_authenticated: false,
            agreed: None,
        })
    }
}

fn failed(cause: String) -> Error {
    Error::security(format!("Kerberos: {cause}"))
}

impl Mechanism for Kerberos {
    fn respond(&mut self, challenge: &[u8]) -> Result<Vec<u8>, Error> {
        if !self.is_authenticated {
            let (token, is_done) =
                self.context.step(&self.credential, &self.server, challenge).map_err(failed)?;
            self.is_authenticated = is_done;
            return Ok(token);
        }
        // The offer and our answer each have one bit for each level, then three bytes for the longest message.
        let offer = self.context.unwrap(challenge).map_err(failed)?;
        let bit = |level: Protection| 1 << level as u8;
        let level = Protection::negotiate(&self.allowed, |level| {
            offer.first().is_some_and(|bits| bits & bit(level) != 0)
        })?;
        self.agreed = Some(level);
        let longest = if level == Protection::Authentication { 0 } else { 0xff };
        self.context.wrap(&[bit(level), longest, longest, longest], false).map_err(failed)
    }

    fn finish(self: Box<Self>, _: &[u8]) -> Result<Option<Box<dyn SecurityLayer>>, Error> {
        match self.agreed {
            None => Err(Error::security("it did not prove who it is")),
            Some(Protection::Authentication) => Ok(None),
            Some(_) => Ok(Some(self)),
        }
    }
}

impl SecurityLayer for Kerberos {
    fn wrap(&mut self, plain: &[u8]) -> Result<Vec<u8>, Error> {
        self.context.wrap(plain, self.agreed == Some(Protection::Privacy)).map_err(failed)
    }

    fn unwrap(&mut self, wrapped: &[u8]) -> Result<Vec<u8>, Error> {
        self.context.unwrap(wrapped).map_err(failed)
    }
}
