//! The order in which people expect names.

use std::cmp::Ordering;

/// Name order in which `v10` follows `v9`, and `orders-v2.csv` follows `orders.csv`.
pub fn natural_order(first: &str, second: &str) -> Ordering {
    let key = |name: &str| {
        let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem).as_bytes();
        let run = |run: &[u8]| {
            if run[0].is_ascii_digit() {
                [&vec![b'0'; 40usize.saturating_sub(run.len())], run].concat()
            } else {
                run.to_vec()
            }
        };
        stem.chunk_by(|one, next| one.is_ascii_digit() == next.is_ascii_digit()).flat_map(run).collect::<Vec<_>>()
    };
    key(first).cmp(&key(second)).then_with(|| first.cmp(second))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn orders_names_as_people_do() {
        let mut names = ["d-v10.csv", "d-v9.csv", "d.csv"];
        names.sort_by(|first, second| natural_order(first, second));
        assert_eq!(names, ["d.csv", "d-v9.csv", "d-v10.csv"]);
    }
}
