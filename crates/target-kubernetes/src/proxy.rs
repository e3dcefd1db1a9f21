//! Whether the API server is reached through a proxy. The rules are those of kubectl, which are Go's.

use std::net::IpAddr;

use http::Uri;
use ipnet::IpNet;
use launcher_model::Problem;

pub fn from_environment(server: &Uri) -> Result<Option<Uri>, Problem> {
    let is_plain = server.scheme_str() == Some("http");
    let name = if is_plain { "HTTP_PROXY" } else { "HTTPS_PROXY" };
    let Some(proxy) = variable(name) else { return Ok(None) };
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']).to_ascii_lowercase();
    let port = server.port_u16().unwrap_or(if is_plain { 80 } else { 443 });
    if is_exempt(&host, port, &variable("NO_PROXY").unwrap_or_default()) {
        return Ok(None);
    }
    parse(name, &proxy).map(Some)
}

fn variable(name: &str) -> Option<String> {
    let spellings = [name.to_owned(), name.to_ascii_lowercase()];
    spellings.iter().filter_map(|name| std::env::var(name).ok()).find(|value| !value.is_empty())
}

/// The error does not quote the URL, which may hold a password.
pub fn parse(origin: &str, url: &str) -> Result<Uri, Problem> {
    let url = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
    match url.trim().parse::<Uri>() {
        // The library would leave the login out, and the proxy's answer would not say so.
        Ok(uri)
            if url.starts_with("socks") && uri.authority().is_some_and(|it| it.as_str().contains('@')) =>
        {
            Err(Problem::new(format!("{origin} has a login, which only an HTTP proxy can be given"))
                .hint("use an HTTP proxy, or a SOCKS proxy that needs no login"))
        }
        Ok(uri) if matches!(uri.scheme_str(), Some("http" | "https" | "socks5" | "socks5h")) => Ok(uri),
        _ => Err(Problem::new(format!("{origin} is no proxy's URL"))
            .hint("write it as http://HOST:PORT or socks5://HOST:PORT, with any password percent-encoded")),
    }
}

/// Names the proxy without its login.
pub fn describe(proxy: &Uri) -> &str {
    let authority = proxy.authority().map_or("", |authority| authority.as_str());
    authority.rsplit('@').next().unwrap_or_default()
}

fn is_exempt(host: &str, port: u16, no_proxy: &str) -> bool {
    let ip = host.parse::<IpAddr>().ok();
    if host == "localhost" || ip.is_some_and(|ip| ip.is_loopback()) {
        return true;
    }
    no_proxy.to_ascii_lowercase().split(',').map(str::trim).any(|entry| {
        let entry = entry.strip_suffix(&format!(":{port}")).unwrap_or(entry).trim_matches(['[', ']']);
        match ip {
            _ if entry == "*" => true,
            Some(ip) => entry.parse() == Ok(ip) || entry.parse::<IpNet>().is_ok_and(|net| net.contains(&ip)),
            None => is_in_domain(host, entry.trim_start_matches('*')),
        }
    })
}

/// A domain with a leading dot stands only for the names below it.
fn is_in_domain(host: &str, domain: &str) -> bool {
    let below = format!(".{}", domain.trim_start_matches('.'));
    !domain.is_empty() && (host == domain || host.ends_with(&below))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_means_what_it_means_to_kubectl() {
        for (host, no_proxy, expected) in [
            ("api.corp.test", "corp.test", true),
            ("api.corp.test", ",other.test, .CORP.test,", true),
            ("api.corp.test", "*.corp.test:6443", true),
            ("api.corp.test", "api.corp.test:443", false),
            ("corp.test", ".corp.test", false),
            ("notcorp.test", "corp.test,", false),
            ("10.1.2.3", "10.0.0.0/8", true),
            ("10.1.2.3", "10.1.2.3:6443", true),
            ("10.1.2.3", "1.2.3,10.1.2.30", false),
            ("fd00::1", "[fd00::1]:6443", true),
            ("10.1.2.3", "a,*", true),
            ("127.0.0.1", "", true),
        ] {
            assert_eq!(is_exempt(host, 6443, no_proxy), expected, "{host} in {no_proxy}");
        }
    }

    #[test]
    fn no_text_about_a_proxy_has_its_password() {
        assert_eq!(describe(&parse("X", "ada:secret@proxy.test:3128").unwrap()), "proxy.test:3128");
        for url in
            ["ftp://ada:secret@proxy.test", "http://ada:sec ret@proxy.test", "socks5://ada:secret@proxy.test"]
        {
            assert!(!parse("X", url).unwrap_err().to_string().contains("sec"));
        }
    }
}
