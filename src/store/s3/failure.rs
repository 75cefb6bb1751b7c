//! From the S3 client's errors to ours.

use std::error::Error;

use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};

use crate::connect::with_causes;
use crate::diagnostic::Code;
use crate::store::StoreError;

pub type Failure<E> = SdkError<E, HttpResponse>;

pub fn status<E>(failure: &Failure<E>) -> Option<u16> {
    failure.raw_response().map(|response| response.status().as_u16())
}

/// `name` is the URL that the request was about. A failed condition is `Changed`.
pub fn classify<E: Error + ProvideErrorMetadata + 'static>(failure: &Failure<E>, name: &str) -> StoreError {
    let SdkError::ServiceError(context) = failure else {
        let cause = with_causes(failure);
        return if cause.contains("credential") {
            let fix = "set `access_key_id` and `secret_access_key`, `profile` or `anonymous`";
            StoreError::refused(format!("{name}: found no AWS credentials ({cause})")).advise(fix)
        } else if cause.contains("certificate") || matches!(failure, SdkError::ConstructionFailure(_)) {
            StoreError::refused(format!("{name}: {cause}"))
        } else {
            StoreError::unavailable(format!("{name}: {cause}"))
        };
    };
    let status = context.raw().status().as_u16();
    let code = failure.code().unwrap_or_default();
    let answer = format!("{status} {code} {}", failure.message().unwrap_or_default());
    let message = format!("{name}: the server answered {}", answer.trim_end().trim_end_matches('.'));
    match (status, code, context.raw().headers().get("x-amz-bucket-region")) {
        (_, "NoSuchBucket", _) => StoreError::refused(format!("{name}: the bucket does not exist")),
        (_, "InvalidAccessKeyId" | "SignatureDoesNotMatch" | "InvalidToken", _) => {
            StoreError::login_refused(message).advise("check `access_key_id` and `secret_access_key`")
        }
        (301, _, Some(region)) | (_, "AuthorizationHeaderMalformed", Some(region)) => {
            StoreError::refused(format!("{name}: the bucket is in another region"))
                .advise(format!("set `region = \"{region}\"`"))
        }
        (_, "RequestTimeout" | "IncompleteBody" | "NoSuchUpload" | "ExpiredToken", _) => {
            StoreError::unavailable(message)
        }
        (404, ..) => StoreError::NotFound(name.to_owned()),
        // Only a shorter version makes a range invalid.
        (412 | 416, ..) => StoreError::Changed(name.to_owned()),
        (501, ..) => StoreError::refused(message),
        (507, ..) => StoreError::coded(Code::DiskFull, message),
        // A copy can fail after its status of 200 has been sent. 409 is a conflicting write in progress.
        (200 | 408 | 409 | 429 | 500.., ..) => StoreError::unavailable(message),
        _ => StoreError::refused(message),
    }
}
