//! How the topics stand while people answer.
