//! Jobs end to end: config, selection, delivery, faults and the daemon.
