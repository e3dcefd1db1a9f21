//! The variables and the login of Azure's command line, where the library's own settings are absent.

use std::collections::HashMap;
use std::path::PathBuf;

use object_store::azure::{AzureConfigKey as Key, MicrosoftAzureBuilder};

pub fn configure(
    mut builder: MicrosoftAzureBuilder,
    variable: impl Fn(&str) -> Option<String>,
) -> MicrosoftAzureBuilder {
    let connection = variable("AZURE_STORAGE_CONNECTION_STRING").unwrap_or_default();
    let parts: HashMap<_, _> = connection
        .split(';')
        .filter_map(|part| part.split_once('='))
        .map(|(name, value)| (name.trim().to_ascii_lowercase(), value.trim().to_owned()))
        .collect();
    let part = |name: &str| parts.get(name).cloned();
    let in_other_cloud =
        || Some(format!("https://{}.blob.{}", part("accountname")?, part("endpointsuffix")?));
    // A connection string with a signature names its account only in the endpoint.
    let in_endpoint = || Some(part("blobendpoint")?.split_once("://")?.1.split('.').next()?.to_owned());
    let mut settings = vec![
        (Key::AccountName, part("accountname").or(variable("AZURE_STORAGE_ACCOUNT")).or_else(in_endpoint)),
        (Key::Endpoint, part("blobendpoint").or_else(in_other_cloud)),
    ];
    if !has_identity(&builder) {
        settings.push((Key::AccessKey, part("accountkey").or(variable("AZURE_STORAGE_KEY"))));
        settings.push((Key::SasKey, part("sharedaccesssignature")));
    }
    for (key, value) in settings {
        if let Some(value) = value
            && builder.get_config_value(&key).is_none()
        {
            builder = builder.with_config(key, value);
        }
    }
    if !has_identity(&builder) && variable("AZURE_USE_AZURE_CLI").is_none() && has_logged_in(&variable) {
        builder = builder.with_use_azure_cli(true);
    }
    builder
}

fn has_identity(builder: &MicrosoftAzureBuilder) -> bool {
    let keys = [Key::AccessKey, Key::SasKey, Key::Token, Key::ClientId, Key::ObjectId, Key::MsiResourceId];
    keys.iter().any(|key| builder.get_config_value(key).is_some())
}

/// `az login` lists the user's subscriptions in this file, and `az logout` leaves the list empty.
fn has_logged_in(variable: impl Fn(&str) -> Option<String>) -> bool {
    let in_home = || Some(PathBuf::from(variable("HOME")?).join(".azure"));
    let Some(folder) = variable("AZURE_CONFIG_DIR").map(PathBuf::from).or_else(in_home) else { return false };
    let text = std::fs::read_to_string(folder.join("azureProfile.json")).unwrap_or_default();
    let profile: serde_json::Value =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default();
    profile["subscriptions"].get(0).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(builder: MicrosoftAzureBuilder, variables: &[(&str, &str)]) -> [String; 4] {
        let variable =
            |name: &str| variables.iter().find(|(own, _)| *own == name).map(|(_, value)| value.to_string());
        let builder = configure(builder, variable);
        [Key::AccountName, Key::Endpoint, Key::AccessKey, Key::SasKey]
            .map(|key| builder.get_config_value(&key).unwrap_or_default())
    }

    #[test]
    fn the_command_line_s_variables_serve_unless_the_library_s_do() {
        let new = MicrosoftAzureBuilder::new;
        let plain = [("AZURE_STORAGE_ACCOUNT", "a"), ("AZURE_STORAGE_KEY", "k==")];
        assert_eq!(settings(new(), &plain), ["a", "", "k==", ""]);
        assert_eq!(
            settings(new().with_account("b").with_config(Key::SasKey, "s"), &plain),
            ["b", "", "", "s"]
        );

        let with_key = "DefaultEndpointsProtocol=https;AccountName=a;AccountKey=k==;EndpointSuffix=core.chinacloudapi.cn";
        assert_eq!(
            settings(new(), &[("AZURE_STORAGE_CONNECTION_STRING", with_key)]),
            ["a", "https://a.blob.core.chinacloudapi.cn", "k==", ""]
        );
        let with_sas = "BlobEndpoint=https://a.example/;SharedAccessSignature=sv=1&sig=x;";
        assert_eq!(
            settings(new(), &[("AZURE_STORAGE_CONNECTION_STRING", with_sas)]),
            ["a", "https://a.example/", "", "sv=1&sig=x"]
        );
    }
}
