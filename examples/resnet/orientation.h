// A camera stores its pixels as the sensor lay, and notes in the file how to turn them.
#pragma once

#include <string_view>

namespace resnet {

/// The orientation in a JPEG's or PNG's EXIF data, or else in its XMP data, as EXIF numbers them:
/// 1 is upright, 2 to 4 are flipped, and 5 to 8 are 1 to 4 after a transposition.
int orientation_of(std::string_view file);

}  // namespace resnet
