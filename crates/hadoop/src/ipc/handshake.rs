//! Opens a connection to a server and authenticates it.
//!
//! Simple authentication goes through SASL's negotiation too: the reply proves that the server is alive.

use launcher_model::Problem;

use super::Service;
use super::connection::Connection;
use crate::Error;
use crate::config::host_of;
use crate::proto::connection_context::User;
use crate::proto::sasl::{Offer, State};
use crate::proto::{ConnectionContext, Sasl, Token};
use crate::sasl::{Digest, Kerberos, Mechanism, SecurityLayer, ServicePrincipal, TicketSource};

#[derive(Clone)]
pub enum Credentials {
    Simple { user: String },
    Kerberos { ticket: TicketSource, server: ServicePrincipal, on_behalf_of: Option<String> },
    Token(Token),
}

pub async fn open(service: &Service, address: &str) -> Result<Connection, Error> {
    let mut connection = Connection::dial(address).await?;
    connection.send_sasl(&message(State::Negotiate, None, None)).await?;
    let offers = connection.receive_sasl().await?.offers;
    let allowed = service.protection.clone();
    let (layer, user) = match service.credentials.clone() {
        // A server that offers no method has only simple authentication.
        Credentials::Simple { user } if offers.is_empty() => (None, Some(user)),
        Credentials::Simple { user } => {
            let offer = choose(offers, "SIMPLE", "")?;
            connection.send_sasl(&message(State::Initiate, Some(Vec::new()), Some(offer))).await?;
            (None, Some(user))
        }
        Credentials::Token(token) => {
            let offer = choose(offers, "TOKEN", "DIGEST-MD5")?;
            let digest = Digest::new(&token, server_name(&offer), &allowed)?;
            (authenticate(&mut connection, offer, Box::new(digest)).await?, None)
        }
        Credentials::Kerberos { ticket, server, on_behalf_of } => {
            let offer = choose(offers, "KERBEROS", "GSSAPI")?;
            let claimed = server_name(&offer);
            let host = host_of(address).to_owned();
            let kerberos =
                blocking(move || Kerberos::new(&ticket, &server, &claimed, &host, &allowed)).await?;
            (authenticate(&mut connection, offer, Box::new(kerberos)).await?, on_behalf_of)
        }
    };
    let user = user.map(|effective| User { effective });
    connection.begin(layer, &ConnectionContext { user, protocol: service.protocol.to_owned() }).await?;
    Ok(connection)
}

/// The name that the server gives itself, such as `nn/host`.
fn server_name(offer: &Offer) -> String {
    format!("{}/{}", offer.protocol(), offer.server_id())
}

fn choose(offers: Vec<Offer>, method: &str, mechanism: &str) -> Result<Offer, Error> {
    if let Some(offer) = offers.iter().find(|offer| offer.method == method && offer.mechanism == mechanism) {
        return Ok(offer.clone());
    }
    let describe = |method: &str, mechanism: &str| format!("{method} {mechanism}").trim_end().to_owned();
    let mut offered: Vec<_> = offers.iter().map(|offer| describe(&offer.method, &offer.mechanism)).collect();
    if offered.is_empty() {
        offered.push("SIMPLE".to_owned());
    }
    let ours = describe(method, mechanism);
    let problem = Problem::new(format!("it takes `{}`, and we have `{ours}`", offered.join("` or `")));
    Err(Error::Security(problem.hint("set `hadoop.security.authentication` as on the cluster")))
}

/// Answers the server's challenges until it reports success.
async fn authenticate(
    connection: &mut Connection,
    mut offer: Offer,
    mut mechanism: Box<dyn Mechanism>,
) -> Result<Option<Box<dyn SecurityLayer>>, Error> {
    let mut challenge = offer.challenge.take().unwrap_or_default();
    let mut state = State::Initiate;
    // Only the first message names the offer that we chose.
    let mut offer = Some(offer);
    loop {
        // The mechanism moves to the blocking thread, and comes back with its response.
        let response;
        (response, mechanism) = blocking(move || Ok((mechanism.respond(&challenge)?, mechanism))).await?;
        connection.send_sasl(&message(state, Some(response), offer.take())).await?;
        let reply = connection.receive_sasl().await?;
        if reply.state() == State::Success {
            return mechanism.finish(reply.token());
        }
        state = State::Response;
        challenge = reply.token.unwrap_or_default();
    }
}

fn message(state: State, token: Option<Vec<u8>>, offer: Option<Offer>) -> Sasl {
    Sasl { state: state.into(), token, offers: offer.into_iter().collect() }
}

/// Runs `work` outside the runtime's threads, because the Kerberos library blocks while it talks to the KDC.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(std::io::Error::other)?
}
