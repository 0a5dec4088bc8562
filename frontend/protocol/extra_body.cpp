#include "frontend/protocol/extra_body.h"

#include "frontend/protocol/fields.h"
#include "frontend/protocol/json_text.h"
#include "frontend/protocol/request_error.h"

namespace infer_dist {

MergedBody::MergedBody(const RequestBody& given) : fields_(given.fields), text_(given.text), url_(given.url) {
  const Field extra = Field::of(given.fields, "extra_body");
  if (!extra.value().is_object()) extra.refuse("an object");
  for (const char* name : {"extra_body", "metadata", "model", "stream", "stream_options"}) {
    // These are read before the merge.
    if (Field::of(extra.value(), name))
      throw RequestError(error_codes::invalid_request, "{} belongs beside extra_body, not in it", name);
  }
  if (extra.value().empty()) return;
  fields_.update(extra.value());
  // Every reader of the text takes the last of equal keys, so the extra members are simply appended.
  text_.resize(text_.rfind('}'));
  text_ += ',';
  text_ += json_member(given.text, "extra_body", unescape_json_string).substr(1);
}

}  // namespace infer_dist
