//! Kubernetes' quantities. Unlike in the launcher's own sizes, `G` is a power of 1000 and `m` a thousandth.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL_SUFFIXES: [(&str, i32); 9] =
    [("n", -9), ("u", -6), ("m", -3), ("k", 3), ("M", 6), ("G", 9), ("T", 12), ("P", 15), ("E", 18)];

/// Returns bytes or cores, or `None` if Kubernetes would refuse the quantity.
pub fn value_of(quantity: &Quantity) -> Option<f64> {
    let text = quantity.0.trim();
    let number_len = text.find(|c: char| !c.is_ascii_digit() && !"+-.".contains(c)).unwrap_or(text.len());
    let (number, suffix) = text.split_at(number_len);
    if let Some(index) = BINARY_SUFFIXES.iter().position(|&binary| binary == suffix) {
        return Some(number.parse::<f64>().ok()? * 1024_f64.powi(index as i32 + 1));
    }
    let exponent = match DECIMAL_SUFFIXES.iter().find(|&&(decimal, _)| decimal == suffix) {
        Some(&(_, exponent)) => exponent,
        None if suffix.is_empty() => 0,
        None => suffix.strip_prefix(['e', 'E'])?.parse().ok()?,
    };
    format!("{number}e{exponent}").parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_suffix_means_what_it_means_to_kubernetes() {
        let value = |text: &str| value_of(&Quantity(text.to_owned()));
        for (text, expected) in [
            ("4G", 4e9),
            ("4e9", 4e9),
            ("4E9", 4e9),
            ("4Gi", 4_294_967_296.0),
            ("1.5Mi", 1_572_864.0),
            ("+129M", 129e6),
            ("2E", 2e18),
            ("500m", 0.5),
            ("250000u", 0.25),
            (".5", 0.5),
        ] {
            assert_eq!(value(text), Some(expected), "{text}");
        }
        for text in ["", "4g", "4GB", "4 Gi", "4K", "Gi", "1.2.3", "4e"] {
            assert_eq!(value(text), None, "{text}");
        }
    }
}
