//! A number or a percentage, as budgets and our own flags give them.

use std::fmt;
use std::str::FromStr;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amount {
    Count(usize),
    Percent(usize),
}

impl Amount {
    pub fn of(value: IntOrString) -> Option<Self> {
        match value {
            IntOrString::Int(count) => count.try_into().ok().map(Self::Count),
            // A surge may be more than 100%.
            IntOrString::String(text) => {
                text.strip_suffix('%')?.parse::<u16>().ok().map(|share| Self::Percent(share.into()))
            }
        }
    }

    /// As the disruption controller counts.
    pub fn of_rounding_up(self, total: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => (total * percent).div_ceil(100),
        }
    }

    pub fn of_rounding_down(self, total: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => total * percent / 100,
        }
    }

    /// As our own limits count: rounded down, but never to a standstill.
    pub fn at_least_one_of(self, total: usize) -> usize {
        self.of_rounding_down(total).max(1)
    }
}

impl FromStr for Amount {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let amount = match text.strip_suffix('%') {
            Some(share) => share.parse().ok().filter(|share| *share <= 100).map(Self::Percent),
            None => text.parse().ok().map(Self::Count),
        };
        amount.ok_or("expected a number such as 2, or a share such as 25%")
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => write!(f, "{count}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn an_amount_that_parses_prints_as_itself(text in "[0-9]{0,22}[-%é ]{0,2}") {
            if let Ok(amount) = text.parse::<Amount>() {
                prop_assert_eq!(amount.to_string().parse(), Ok(amount));
                prop_assert!(matches!(amount, Amount::Count(_)) || (1..=7).contains(&amount.at_least_one_of(7)));
            }
        }
    }
}
