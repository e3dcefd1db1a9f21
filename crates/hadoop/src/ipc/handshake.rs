//! From a socket to an authenticated connection.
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
use crate::sasl::{Digest, Kerberos, Layer, Mechanism, ServicePrincipal, Ticket};

#[derive(Clone)]
pub enum Proof {
    Simple { user: String },
    Kerberos { ticket: Ticket, server: ServicePrincipal, on_behalf_of: Option<String> },
    Token(Token),
}

pub async fn open(service: &Service, address: &str) -> Result<Connection, Error> {
    let mut connection = Connection::dial(address).await?;
    connection.send_sasl(&message(State::Negotiate, None, None)).await?;
    let offers = connection.receive_sasl().await?.offers;
    let allowed = service.protection.clone();
    let (layer, user) = match service.proof.clone() {
        // With no offers, the server knows nothing else.
        Proof::Simple { user } if offers.is_empty() => (None, Some(user)),
        Proof::Simple { user } => {
            let offer = choose(offers, "SIMPLE", "")?;
            connection.send_sasl(&message(State::Initiate, Some(Vec::new()), Some(offer))).await?;
            (None, Some(user))
        }
        Proof::Token(token) => {
            let offer = choose(offers, "TOKEN", "DIGEST-MD5")?;
            let digest =
                Digest::new(&token, format!("{}/{}", offer.protocol(), offer.server_id()), &allowed)?;
            (converse(&mut connection, offer, Box::new(digest)).await?, None)
        }
        Proof::Kerberos { ticket, server, on_behalf_of } => {
            let offer = choose(offers, "KERBEROS", "GSSAPI")?;
            let (claimed, host) =
                (format!("{}/{}", offer.protocol(), offer.server_id()), host_of(address).to_owned());
            let kerberos =
                blocking(move || Kerberos::new(&ticket, &server, &claimed, &host, &allowed)).await?;
            (converse(&mut connection, offer, Box::new(kerberos)).await?, on_behalf_of)
        }
    };
    let user = user.map(|effective| User { effective });
    connection.begin(layer, &ConnectionContext { user, protocol: service.protocol.to_owned() }).await?;
    Ok(connection)
}

fn choose(offers: Vec<Offer>, method: &str, mechanism: &str) -> Result<Offer, Error> {
    let describe = |offer: &Offer| format!("{} {}", offer.method, offer.mechanism).trim_end().to_owned();
    let offered =
        if offers.is_empty() { vec!["SIMPLE".to_owned()] } else { offers.iter().map(describe).collect() };
    offers.into_iter().find(|offer| offer.method == method && offer.mechanism == mechanism).ok_or_else(|| {
        let ours = format!("{method} {mechanism}");
        let problem =
            Problem::new(format!("it takes `{}`, and we have `{}`", offered.join("` or `"), ours.trim_end()));
        Error::Security(problem.hint("set `hadoop.security.authentication` as on the cluster"))
    })
}

async fn converse(
    connection: &mut Connection,
    mut offer: Offer,
    mut mechanism: Box<dyn Mechanism>,
) -> Result<Option<Box<dyn Layer>>, Error> {
    let mut challenge = offer.challenge.take().unwrap_or_default();
    let (mut state, mut offer) = (State::Initiate, Some(offer));
    loop {
        let response;
        (response, mechanism) = blocking(move || Ok((mechanism.respond(&challenge)?, mechanism))).await?;
        connection.send_sasl(&message(state, Some(response), offer.take())).await?;
        let reply = connection.receive_sasl().await?;
        if reply.state() == State::Success {
            return mechanism.conclude(reply.token());
        }
        (state, challenge) = (State::Response, reply.token.unwrap_or_default());
    }
}

fn message(state: State, token: Option<Vec<u8>>, offer: Option<Offer>) -> Sasl {
    Sasl { state: state.into(), token, offers: offer.into_iter().collect() }
}

/// Kerberos talks to its KDC on the calling thread.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(std::io::Error::other)?
}
