#include "frontend/protocol/extra_body.h"

#include "frontend/protocol/fields.h"
#include "frontend/protocol/json_text.h"
#include "frontend/protocol/request_error.h"

namespace infer_dist::frontend {

MergedBody::MergedBody(const RequestBody& given) : fields_(given.fields), text_(given.text), url_(given.url) {
  const Field extra = Field::of(given.fields, "extra_body");
  if (!extra.value().is_object()) extra.refuse("an object");
  for (const char* name : {"extra_body", "metadata", "model", "stream", "stream_options"}) {
    // These fields are read before the merge, so inside extra_body they would be silently ignored.
    if (Field::of(extra.value(), name))
      throw RequestError(error_codes::invalid_request, "{} belongs beside extra_body, not in it", name);
  }
  if (extra.value().empty()) return;
  fields_.update(extra.value());
  // Merge the raw text too. Its readers take the last of duplicate keys, so appending the members is enough.
  text_.resize(text_.rfind('}'));
  text_ += ',';
  text_ += json_member(given.text, "extra_body", unescape_json_string).substr(1);
}

}  // namespace infer_dist::frontend
