//! A process's place among those that run one workload together.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rank {
    pub index: u32,
    pub count: u32,
    /// The rank whose data this one reads, where reading is shifted.
    pub partner: u32,
    /// A random number that all ranks have alike.
    pub entropy: Option<u64>,
}

impl Default for Rank {
    /// A process that runs alone.
    fn default() -> Self {
        Self { index: 0, count: 1, partner: 0, entropy: None }
    }
}

impl Rank {
    /// `hosts` has the host of each rank. Every rank is the partner of exactly one, which is on
    /// another host unless one host has more than half of the ranks.
    pub fn among(hosts: &[String], index: u32) -> Self {
        let mut order: Vec<u32> = (0..hosts.len() as u32).collect();
        order.sort_by_key(|rank| &hosts[*rank as usize]);
        let by_host = order.chunk_by(|a, b| hosts[*a as usize] == hosts[*b as usize]);
        let shift = by_host.map(<[u32]>::len).max().filter(|most| *most < hosts.len()).unwrap_or(1);
        let position = order.iter().position(|rank| *rank == index).unwrap_or(0);
        let partner = order[(position + shift) % order.len()];
        Self { index, count: order.len() as u32, partner, entropy: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::collections::BTreeSet;

    proptest! {
        #[test]
        fn partners_are_on_other_hosts_however_ranks_are_placed(
            hosts in prop::collection::vec("[a-d]", 2..24),
        ) {
            let partner = |index| Rank::among(&hosts, index as u32).partner as usize;
            let partners: Vec<usize> = (0..hosts.len()).map(partner).collect();
            prop_assert_eq!(BTreeSet::from_iter(&partners).len(), hosts.len());
            let size = |host| hosts.iter().filter(|other| *other == host).count();
            let is_even = hosts.iter().all(|host| 2 * size(host) <= hosts.len());
            for (rank, partner) in partners.into_iter().enumerate() {
                prop_assert!(rank != partner && (!is_even || hosts[rank] != hosts[partner]));
            }
        }
    }
}
