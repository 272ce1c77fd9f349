"""The functions and classes that are known to be pure, by the module that exports them.

A call of one has no effect, and gives the same answer whenever it is made, so the tracer may evaluate it.
Those with a rule in `numpy_api` need no entry. Anything that is missing here is a host call.
"""

# These make text or bytes for a file or a logger. On run-time values they are host calls.
FORMATTING = {
    "builtins": "ascii bin chr format hex oct repr",
    "base64": "b16decode b16encode b64decode b64encode urlsafe_b64decode urlsafe_b64encode",
    "codecs": "decode encode",
    "json": "dumps",
    "numpy": """
        array2string array_repr array_str base_repr binary_repr format_float_positional
        format_float_scientific
    """,
    "os": "fsdecode fsencode fspath",
    "os.path": """
        basename commonpath commonprefix dirname isabs join normcase normpath split splitdrive splitext
    """,
    "pickle": "dumps",
    "pprint": "pformat",
    "shlex": "join quote",
    "struct": "pack",
    "textwrap": "dedent fill indent shorten wrap",
}

STANDARD = {
    "abc": "abstractmethod get_cache_token",
    "ast": "literal_eval",
    "binascii": "crc32 hexlify unhexlify",
    "bisect": "bisect_left bisect_right insort_left insort_right",
    "builtins": """
        abs all any callable dir divmod hash isinstance issubclass iter len max min next ord pow round sorted
        sum
    """,
    "cmath": """
        acos acosh asin asinh atan atanh cos cosh exp isclose isfinite isinf isnan log log10 phase polar rect
        sin sinh sqrt tan tanh
    """,
    "collections": "_count_elements",
    "copy": "copy deepcopy",
    "enum": "unique",
    "fnmatch": "filter fnmatch fnmatchcase translate",
    "functools": "cmp_to_key reduce",
    "heapq": """
        _heapify_max _heappop_max _heapreplace_max heapify heapify_max heappop heappop_max heappush
        heappush_max heappushpop heappushpop_max heapreplace heapreplace_max
    """,
    "importlib": "import_module",
    "importlib.metadata": "version",
    "importlib.util": "find_spec",
    "inspect": "cleandoc get_annotations getattr_static getdoc getfullargspec getmro signature unwrap",
    "itertools": "tee",
    "json": "loads",
    "logging": "getLevelName getLogger",
    "math": """
        acos acosh asin asinh atan atan2 atanh cbrt ceil comb copysign cos cosh degrees dist erf erfc exp exp2
        expm1 fabs factorial floor fma fmax fmin fmod frexp fsum gamma gcd hypot isclose isfinite isinf isnan
        isnormal isqrt issubnormal lcm ldexp lgamma log log10 log1p log2 modf nextafter perm pow prod radians
        remainder signbit sin sinh sqrt sumprod tan tanh trunc ulp
    """,
    "operator": """
        abs add and_ concat contains countOf delitem eq floordiv ge getitem gt iadd iand iconcat ifloordiv
        ilshift imatmul imod imul index indexOf inv invert ior ipow irshift is_ is_not isub itruediv ixor le
        length_hint lshift lt matmul mod mul ne neg not_ or_ pos pow rshift setitem sub truediv truth xor
    """,
    "os": "cpu_count strerror",
    "platform": "machine python_implementation python_version python_version_tuple system",
    "re": "compile escape findall finditer fullmatch match search split sub subn",
    "shlex": "split",
    "statistics": """
        correlation covariance fmean geometric_mean harmonic_mean linear_regression mean median median_grouped
        median_high median_low mode multimode pstdev pvariance quantiles stdev variance
    """,
    "string": "capwords",
    "struct": "calcsize unpack unpack_from",
    "sys": "getfilesystemencoding getsizeof intern",
    "typing": "assert_never get_args get_origin get_type_hints is_typeddict",
    "unicodedata": "category lookup name normalize",
    "urllib.parse": "quote quote_plus unquote unquote_plus urlencode urljoin urlparse urlsplit",
    "zlib": "adler32 crc32",
}

NUMERICAL = {
    "numpy": """
        angle apply_along_axis apply_over_axes argpartition array_equiv asarray_chkfinite asmatrix bartlett
        blackman bmat busday_count busday_offset choose common_type datetime_as_string datetime_data
        diag_indices_from dsplit ediff1d einsum_path fix frombuffer fromfunction fromiter frompyfunc
        fromstring geomspace hamming hanning histogram2d histogram_bin_edges histogramdd i0 is_busday
        iscomplex isdtype isfortran isreal issubdtype iterable kaiser mask_indices may_share_memory
        min_scalar_type mintypecode nancumprod nanpercentile nanquantile nested_iters packbits partition
        piecewise place poly polyadd polyder polydiv polyint polymul polysub promote_types put putmask
        real_if_close require resize roots row_stack setxor1d shares_memory sort_complex tril_indices_from
        trim_zeros triu_indices_from typename unpackbits unwrap
    """,
    "numpy.fft": """
        fft fft2 fftfreq fftn fftshift hfft ifft ifft2 ifftn ifftshift ihfft irfft irfft2 irfftn rfft rfft2
        rfftfreq rfftn
    """,
    "numpy.lib.array_utils": "normalize_axis_index normalize_axis_tuple",
    "numpy.lib.scimath": "arccos arcsin arctanh log log10 log2 logn power sqrt",
    "numpy.lib.stride_tricks": "as_strided sliding_window_view",
    "numpy.linalg": "tensorinv tensorsolve",
    "numpy.ma": "getdata getmaskarray",
    "numpy.polynomial.chebyshev": """
        cheb2poly chebadd chebcompanion chebder chebdiv chebfit chebfromroots chebgauss chebgrid2d chebgrid3d
        chebint chebinterpolate chebline chebmul chebmulx chebpow chebpts1 chebpts2 chebroots chebsub chebtrim
        chebval chebval2d chebval3d chebvander chebvander2d chebvander3d chebweight poly2cheb
    """,
    "numpy.polynomial.hermite": """
        herm2poly hermadd hermcompanion hermder hermdiv hermfit hermfromroots hermgauss hermgrid2d hermgrid3d
        hermint hermline hermmul hermmulx hermpow hermroots hermsub hermtrim hermval hermval2d hermval3d
        hermvander hermvander2d hermvander3d hermweight poly2herm
    """,
    "numpy.polynomial.hermite_e": """
        herme2poly hermeadd hermecompanion hermeder hermediv hermefit hermefromroots hermegauss hermegrid2d
        hermegrid3d hermeint hermeline hermemul hermemulx hermepow hermeroots hermesub hermetrim hermeval
        hermeval2d hermeval3d hermevander hermevander2d hermevander3d hermeweight poly2herme
    """,
    "numpy.polynomial.laguerre": """
        lag2poly lagadd lagcompanion lagder lagdiv lagfit lagfromroots laggauss laggrid2d laggrid3d lagint
        lagline lagmul lagmulx lagpow lagroots lagsub lagtrim lagval lagval2d lagval3d lagvander lagvander2d
        lagvander3d lagweight poly2lag
    """,
    "numpy.polynomial.legendre": """
        leg2poly legadd legcompanion legder legdiv legfit legfromroots leggauss leggrid2d leggrid3d legint
        legline legmul legmulx legpow legroots legsub legtrim legval legval2d legval3d legvander legvander2d
        legvander3d legweight poly2leg
    """,
    "numpy.polynomial.polynomial": """
        polyadd polycompanion polyder polydiv polyfit polyfromroots polygrid2d polygrid3d polyint polyline
        polymul polymulx polypow polyroots polysub polytrim polyval polyval2d polyval3d polyvalfromroots
        polyvander polyvander2d polyvander3d
    """,
    "scipy.constants": "convert_temperature lambda2nu nu2lambda precision unit value",
    "scipy.fft": """
        dct dctn dst dstn fft fft2 fftfreq fftn fftshift fht fhtoffset hfft hfft2 hfftn idct idctn idst idstn
        ifft ifft2 ifftn ifftshift ifht ihfft ihfft2 ihfftn irfft irfft2 irfftn next_fast_len prev_fast_len
        rfft rfft2 rfftfreq rfftn
    """,
    "scipy.fftpack": "dct dst fft fft2 fftn idct idst ifft ifft2 ifftn irfft rfft rfftfreq",
    "scipy.integrate": """
        cubature cumulative_simpson cumulative_trapezoid dblquad fixed_quad lebedev_rule newton_cotes nquad
        nsum odeint quad quad_vec romb simpson solve_bvp solve_ivp tanhsinh tplquad trapezoid
    """,
    "scipy.interpolate": """
        approximate_taylor_polynomial barycentric_interpolate bisplev bisplrep generate_knots griddata insert
        interpn krogh_interpolate lagrange make_interp_spline make_lsq_spline make_smoothing_spline
        make_splprep make_splrep pade pchip_interpolate spalde splantider splder splev splint splprep splrep
        sproot
    """,
    "scipy.linalg": """
        bandwidth block_diag cdf2rdf cho_factor cho_solve cho_solve_banded cholesky cholesky_banded circulant
        companion convolution_matrix coshm cosm cossin det dft diagsvd eig eig_banded eigh eigh_tridiagonal
        eigvals eigvals_banded eigvalsh eigvalsh_tridiagonal expm expm_cond expm_frechet fiedler
        fiedler_companion find_best_blas_type fractional_matrix_power hadamard hankel helmert hessenberg
        hilbert inv invhilbert invpascal ishermitian issymmetric khatri_rao ldl leslie logm lstsq lu lu_factor
        lu_solve matmul_toeplitz matrix_balance norm null_space ordqz orth orthogonal_procrustes pascal pinv
        pinvh polar qr qr_delete qr_insert qr_multiply qr_update qz rq rsf2csf schur sinhm sinm solve
        solve_banded solve_circulant solve_continuous_are solve_continuous_lyapunov solve_discrete_are
        solve_discrete_lyapunov solve_lyapunov solve_sylvester solve_toeplitz solve_triangular solveh_banded
        sqrtm subspace_angles svd svdvals tanhm tanm toeplitz
    """,
    "scipy.ndimage": """
        affine_transform binary_closing binary_dilation binary_erosion binary_fill_holes binary_hit_or_miss
        binary_opening binary_propagation black_tophat center_of_mass convolve convolve1d correlate
        correlate1d distance_transform_bf distance_transform_cdt distance_transform_edt extrema find_objects
        fourier_ellipsoid fourier_gaussian fourier_shift fourier_uniform gaussian_filter gaussian_filter1d
        gaussian_gradient_magnitude gaussian_laplace generate_binary_structure generic_filter generic_filter1d
        generic_gradient_magnitude generic_laplace geometric_transform grey_closing grey_dilation grey_erosion
        grey_opening histogram iterate_structure label labeled_comprehension laplace map_coordinates maximum
        maximum_filter maximum_filter1d maximum_position mean median median_filter minimum minimum_filter
        minimum_filter1d minimum_position morphological_gradient morphological_laplace percentile_filter
        prewitt rank_filter rotate shift sobel spline_filter spline_filter1d standard_deviation sum sum_labels
        uniform_filter uniform_filter1d value_indices variance vectorized_filter watershed_ift white_tophat
        zoom
    """,
    "scipy.optimize": """
        approx_fprime bisect bracket brent brenth brentq curve_fit fixed_point fminbound fsolve golden
        isotonic_regression least_squares leastsq linear_sum_assignment linprog lsq_linear milp minimize
        minimize_scalar newton nnls ridder root root_scalar rosen rosen_der rosen_hess rosen_hess_prod toms748
    """,
    "scipy.signal": """
        abcd_normalize argrelextrema argrelmax argrelmin band_stop_obj bessel besselap bilinear bilinear_zpk
        bode buttap butter buttord cheb1ap cheb1ord cheb2ap cheb2ord cheby1 cheby2 check_COLA check_NOLA chirp
        closest_STFT_dual_window coherence cont2discrete convolve convolve2d correlate correlate2d
        correlation_lags csd cspline1d cspline1d_eval cspline2d czt czt_points dbode decimate deconvolve
        detrend dfreqresp dimpulse dlsim dstep ellip ellipap ellipord envelope fftconvolve filtfilt find_peaks
        find_peaks_cwt findfreqs firls firwin firwin2 firwin_2d freqresp freqs freqs_zpk freqz freqz_sos
        freqz_zpk gammatone gauss_spline gausspulse get_window group_delay hilbert hilbert2 iircomb iirdesign
        iirfilter iirnotch iirpeak impulse invres invresz istft kaiser_atten kaiser_beta kaiserord lfilter
        lfilter_zi lfiltic lombscargle lp2bp lp2bp_zpk lp2bs lp2bs_zpk lp2hp lp2hp_zpk lp2lp lp2lp_zpk lsim
        max_len_seq medfilt medfilt2d minimum_phase normalize oaconvolve order_filter peak_prominences
        peak_widths periodogram place_poles qspline1d qspline1d_eval qspline2d remez resample resample_poly
        residue residuez savgol_coeffs savgol_filter sawtooth sepfir2d sos2tf sos2zpk sosfilt sosfilt_zi
        sosfiltfilt sosfreqz spectrogram spline_filter square ss2tf ss2zpk step stft sweep_poly symiirorder1
        symiirorder2 tf2sos tf2ss tf2zpk unique_roots unit_impulse upfirdn vectorstrength welch wiener
        zoom_fft zpk2sos zpk2ss zpk2tf
    """,
    "scipy.signal.windows": """
        barthann bartlett blackman blackmanharris bohman boxcar chebwin cosine dpss exponential flattop
        gaussian general_cosine general_gaussian general_hamming get_window hamming hann kaiser
        kaiser_bessel_derived lanczos nuttall parzen taylor triang tukey
    """,
    "scipy.sparse": """
        block_array block_diag bmat diags diags_array expand_dims eye eye_array find get_index_dtype hstack
        identity kron kronsum permute_dims safely_cast_index_arrays spdiags swapaxes tril triu vstack
    """,
    "scipy.sparse.csgraph": """
        bellman_ford breadth_first_order connected_components depth_first_order dijkstra floyd_warshall
        johnson laplacian minimum_spanning_tree reverse_cuthill_mckee shortest_path
    """,
    "scipy.spatial": """
        distance_matrix geometric_slerp minkowski_distance minkowski_distance_p procrustes tsearch
    """,
    "scipy.spatial.distance": """
        braycurtis canberra cdist chebyshev cityblock correlation cosine dice directed_hausdorff euclidean
        hamming is_valid_dm is_valid_y jaccard jensenshannon mahalanobis minkowski num_obs_dm num_obs_y pdist
        rogerstanimoto russellrao seuclidean sokalsneath sqeuclidean squareform yule
    """,
    "scipy.special": """
        ai_zeros assoc_laguerre assoc_legendre_p assoc_legendre_p_all bei_zeros beip_zeros ber_zeros bernoulli
        berp_zeros bi_zeros c_roots cg_roots chebyc chebys chebyt chebyu comb diric ellip_harm ellip_harm_2
        ellip_normal erf_zeros euler factorial factorial2 factorialk fresnel_zeros fresnelc_zeros
        fresnels_zeros gegenbauer genlaguerre h1vp h2vp h_roots he_roots hermite hermitenorm ivp j_roots
        jacobi jn_zeros jnjnp_zeros jnp_zeros jnyn_zeros js_roots jvp kei_zeros keip_zeros kelvin_zeros
        ker_zeros kerp_zeros kvp l_roots la_roots laguerre lambertw legendre legendre_p legendre_p_all lmbda
        log_softmax logsumexp lqmn lqn mathieu_even_coef mathieu_odd_coef multigammaln obl_cv_seq p_roots
        pbdn_seq pbdv_seq pbvv_seq perm polygamma pro_cv_seq ps_roots riccati_jn riccati_yn roots_chebyc
        roots_chebys roots_chebyt roots_chebyu roots_gegenbauer roots_genlaguerre roots_hermite
        roots_hermitenorm roots_jacobi roots_laguerre roots_legendre roots_sh_chebyt roots_sh_chebyu
        roots_sh_jacobi roots_sh_legendre s_roots sh_chebyt sh_chebyu sh_jacobi sh_legendre softmax softplus
        sph_harm_y sph_harm_y_all sph_legendre_p sph_legendre_p_all spherical_in spherical_jn spherical_kn
        spherical_yn stirling2 t_roots ts_roots u_roots us_roots y0_zeros y1_zeros y1p_zeros yn_zeros
        ynp_zeros yvp zeta
    """,
    "scipy.stats": """
        chi2_contingency chisquare circmean circstd circvar describe entropy f_oneway gmean gstd hmean iqr
        kendalltau kurtosis linregress median_abs_deviation mode moment percentileofscore rankdata sem skew
        spearmanr trim_mean ttest_1samp ttest_rel variation wasserstein_distance zscore
        bartlett binomtest boxcox energy_distance fisher_exact kruskal ks_2samp levene mannwhitneyu pearsonr
        ranksums shapiro theilslopes tmean ttest_ind wilcoxon yeojohnson
    """,
}

# These look only at their argument's type, so that any real object of a stand-in's type answers for it.
PROBES = {
    "inspect": """
        isabstract isasyncgen isasyncgenfunction isawaitable isbuiltin isclass iscode iscoroutine
        iscoroutinefunction isdatadescriptor isfunction isgenerator isgeneratorfunction ismethod
        ismethoddescriptor ismodule isroutine
    """,
    "numpy.ma": "getmask is_mask is_masked isMaskedArray",
    "scipy.sparse": """
        issparse isspmatrix isspmatrix_bsr isspmatrix_coo isspmatrix_csc isspmatrix_csr isspmatrix_dia
        isspmatrix_dok isspmatrix_lil
    """,
}

# Their instances are values, or containers that the tracer follows. Their constructors and methods are pure,
# and so are those of a library's subclasses, but for `IMPURE_METHODS`.
CLASSES = {
    "array": "array",
    "builtins": """
        BaseException bytearray bytes complex dict enumerate float frozenset int list memoryview range
        reversed set slice str tuple type zip
    """,
    "collections": "deque",
    "configparser": "RawConfigParser SectionProxy",
    "datetime": "date time timedelta timezone",
    "decimal": "Decimal",
    "enum": "Enum EnumType auto",
    "fractions": "Fraction",
    "functools": "_lru_cache_wrapper partial",
    "inspect": "Parameter Signature",
    "itertools": """
        accumulate batched chain combinations combinations_with_replacement compress count cycle dropwhile
        filterfalse groupby islice pairwise permutations product repeat starmap takewhile zip_longest
    """,
    "numpy": """
        __array_namespace_info__ broadcast dtype errstate finfo generic iinfo ndarray ndenumerate ndindex
        nditer ufunc
    """,
    "numpy._globals": "_NoValueType",
    "numpy.lib": "NumpyVersion",
    "operator": "attrgetter itemgetter methodcaller",
    "pathlib": "PurePath",
    "re": "Match Pattern",
    "scipy.interpolate": """
        BPoly BSpline BarycentricInterpolator BivariateSpline LinearNDInterpolator NearestNDInterpolator PPoly
        RBFInterpolator RegularGridInterpolator UnivariateSpline interp1d
    """,
    "scipy.signal": "StateSpace TransferFunction ZerosPolesGain dlti lti",
    "scipy.sparse": "sparray spmatrix",
    "scipy.spatial": "ConvexHull Delaunay Voronoi cKDTree",
    "scipy.spatial.transform": "Rotation",
    "scipy.stats": "Covariance gaussian_kde rv_continuous rv_discrete",
    "scipy.stats._distn_infrastructure": "rv_frozen",
    "scipy.stats._multivariate": "_PSD multi_rv_frozen multi_rv_generic",
    "statistics": "NormalDist",
    "string": "Formatter Template",
    "string.templatelib": "Interpolation Template",
    "struct": "Struct",
    "types": "GenericAlias MappingProxyType MethodType SimpleNamespace UnionType",
    "typing": "TypeVar _Final",
    "weakref": "WeakKeyDictionary WeakSet WeakValueDictionary ref",
}

# Those of `scipy.optimize` that compare a function's values, and so find only half of a minimum's digits.
MINIMIZERS = frozenset(
    "basinhopping brent brute differential_evolution dual_annealing fmin fmin_bfgs fmin_cg fmin_powell "
    "fminbound golden minimize minimize_scalar shgo".split()
)
# Those that narrow an interval. Their steps do not move as the root does.
BRACKETING = frozenset("bisect brenth brentq ridder toms748".split())

IMPURE_METHODS = frozenset(
    "astimezone dump now random read read_dict read_file read_string resample rvs today tofile utcnow "
    "write".split()
)

# With one of these, a numerical function prints, draws, or calls something.
IMPURE_KEYWORDS = frozenset(
    "callback disp iprint permutations plot printmessg random_state rng seed show verbose".split()
)
