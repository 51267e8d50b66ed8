//! Kills, cut links, full disks and broken cards.

mod cut_link;
mod hardware;
mod kills;
