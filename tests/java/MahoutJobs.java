import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.lucene.analysis.Analyzer;
import org.apache.mahout.vectorizer.DictionaryVectorizer;
import org.apache.mahout.vectorizer.DocumentProcessor;
import org.apache.mahout.vectorizer.common.PartialVectorMerger;

/** MahoutJobs vectorize TOKENS OUT, or MahoutJobs tokenize DOCUMENTS OUT ANALYZER_CLASS. */
public class MahoutJobs {
  public static void main(String[] args) throws Exception {
    Configuration conf = new Configuration();
    Path input = new Path(args[1]), output = new Path(args[2]);
    conf.set("hadoop.tmp.dir", args[2] + "-scratch");
    if (args[0].equals("tokenize")) {
      DocumentProcessor.tokenizeDocuments(input, Class.forName(args[3]).asSubclass(Analyzer.class), output, conf);
    } else {
      DictionaryVectorizer.createTermFrequencyVectors(
          input, output, "tf-vectors", conf, 1, 1, 0f, PartialVectorMerger.NO_NORMALIZING, false, 1, 100, false, true);
    }
  }
}
