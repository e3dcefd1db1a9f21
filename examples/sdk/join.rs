//! Joins orders with their customers, and sums what each country spent, in euros.
//!
//!     launcher run target/release/examples/join --data examples/sdk/samples

mod flags;

use std::collections::HashMap;
use std::process::ExitCode;

use launcher_sdk::{Context, Result};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    customer: String,
    cents: i64,
    currency: String,
}

fn main() -> ExitCode {
    launcher_sdk::run(spending_by_country)
}

fn spending_by_country(context: &Context) -> Result {
    let data = flags::required("--data")?;
    // Only the client reads this small file. `broadcast` then lets a closure capture the table.
    let rates: HashMap<String, f64> = context.on_client(|| {
        let text = std::fs::read_to_string(format!("{data}/rates.csv"))?;
        text.lines()
            .skip(1)
            .map(|row| columns(row).and_then(|[name, rate]| Ok((name, rate.parse()?))))
            .collect()
    })?;
    let rates = context.broadcast(rates)?;
    let strangers = context.counter("orders of unknown customers");

    let orders = context.read_rows(format!("{data}/orders.csv")).try_map(|row| -> Result<_> {
        let [customer, cents, currency] = columns(&row)?;
        Ok(Order { customer, cents: cents.parse()?, currency })
    });
    let countries =
        context.read_rows(format!("{data}/customers.csv")).try_map(|row| columns::<2>(&row)).map(Into::into);
    let counter = strangers.clone();
    orders
        .key_by(|order| order.customer.clone())
        .left_join::<String>(&countries)
        .flat_map(move |(_, (order, country))| {
            counter.add(country.is_none().into());
            Some((country?, order))
        })
        .map_values(move |order| (order.cents as f64 * rates[&order.currency]).round() as i64)
        .reduce_by_key(|a, b| a + b)
        .sort_by_key(|(country, _)| country.clone())
        .map(|(country, cents)| format!("{country}\t{:.2}", cents as f64 / 100.0))
        .print()?;
    eprintln!("orders of unknown customers: {}", strangers.value()?);
    Ok(())
}

fn columns<const N: usize>(row: &str) -> Result<[String; N]> {
    let all: Vec<_> = row.split(',').map(str::to_owned).collect();
    all.try_into().map_err(|_| format!("`{row}` does not have {N} columns").into())
}
