// Tensor's methods that are other names for methods. Included inside the class.

detail::TensorImpl* unsafeGetTensorImpl() const { return impl(); }
Tensor absolute() const { return abs(); }
Tensor negative() const { return neg(); }
Tensor arccos() const { return acos(); }
Tensor arcsin() const { return asin(); }
Tensor arctan() const { return atan(); }
Tensor arctan2(const Tensor& other) const { return atan2(other); }
Tensor subtract(const auto& other, const Scalar& alpha = 1) const { return sub(other, alpha); }
Tensor multiply(const auto& other) const { return mul(other); }
Tensor divide(const auto& other) const { return div(other); }
Tensor greater(const auto& other) const { return gt(other); }
Tensor greater_equal(const auto& other) const { return ge(other); }
Tensor less(const auto& other) const { return lt(other); }
Tensor less_equal(const auto& other) const { return le(other); }
Tensor not_equal(const auto& other) const { return ne(other); }
Tensor moveaxis(int64_t source, int64_t destination) const { return movedim(source, destination); }
Tensor swapdims(int64_t dim0, int64_t dim1) const { return transpose(dim0, dim1); }
Tensor operator[](const Scalar& index) const;
const Tensor& operator&=(const Tensor& other) const { return bitwise_and_(other); }
const Tensor& operator|=(const Tensor& other) const { return bitwise_or_(other); }
const Tensor& operator^=(const Tensor& other) const { return bitwise_xor_(other); }
const Tensor& resize_as_(const Tensor& other) const { return resize_(other.sizes()); }
/// `detach`: a write to it is not recorded, but does increment the version counter.
Tensor data() const { return detach(); }
/// There is no pinned memory, so this is the tensor itself.
Tensor pin_memory() const { return *this; }

int64_t itemsize() const { return element_size(); }
bool is_signed() const { return limpid::is_signed(dtype()); }
bool is_complex() const { return false; }
bool is_sparse() const { return false; }
Layout layout() const { return kStrided; }
bool is_mps() const { return device().is_mps(); }
/// The device's index, or -1 on the CPU.
int64_t get_device() const { return is_cpu() ? -1 : device().has_index() ? device().index() : 0; }
bool is_same_size(const Tensor& other) const { return sizes() == other.sizes(); }
bool is_nonzero() const { return item<bool>(); }
/// Makes this handle undefined.
void reset() { *this = Tensor(); }
/// libtorch's name for the type, such as "CPUFloatType".
std::string toString() const;
/// Prints that name and the sizes to `std::cerr`.
void print() const;
