//! A RocketMQ broker.

pub mod clients;
