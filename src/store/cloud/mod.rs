//! Object stores: S3, Azure and GCS.
